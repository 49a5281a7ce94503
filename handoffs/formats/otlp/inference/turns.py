"""Turns: each time that an agent had control, with the calls that it made and how it ended."""

from bisect import bisect_left
from dataclasses import dataclass, field

from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, Transfer, Value, digest
from handoffs.formats.otlp.span_tree import SpanTree


@dataclass(eq=False)
class Packet:
    id: str
    source: str
    target: str
    at: int
    record: str
    basis: str = "stated"
    parent: str | None = None
    consumes: list[str] = field(default_factory=list)
    payload: Value | None = None
    objective: Value | None = None
    rationale: str | None = None
    possible_sources: list[str] = field(default_factory=list)
    joins: str | None = None
    loop: dict[str, object] | None = None
    retry_of: str | None = None
    earlier: bool = False
    """An earlier trace created it."""


@dataclass(eq=False)
class Offer:
    """A transfer, from when it was made until its target takes it."""

    id: str
    source: "Turn | None"
    """None for the user."""
    transfer: Transfer
    at: int
    record: str
    taken: bool = False
    packet: Packet | None = None
    """If an earlier trace created one for it."""


@dataclass(eq=False)
class Turn:
    facts: SpanFacts
    """Of its first span."""
    name: str
    start: int
    end: int
    ending: Ending
    error: str | None = None
    input: Value | None = None
    output: Value | None = None
    request: Value | None = None
    spans: list[SpanFacts] = field(default_factory=list)
    """Its attempts, and other reports of the same turn."""
    calls: list[SpanFacts] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    owner: "Turn | None" = None
    call: SpanFacts | None = None
    """Its owner's tool call that it ran in."""
    groups: list[SpanFacts] = field(default_factory=list)
    """Those between it and its owner, the outermost first."""
    children: list["Turn"] = field(default_factory=list)
    input_tokens: float = 0
    """With those of its children."""

    run: str = ""
    sources: list["Source"] = field(default_factory=list)
    packets: list[Packet] = field(default_factory=list)
    """The first has its work. Any others are the other branches of a fan-in."""
    objective: Value | None = None
    served: Value | None = None
    """The request that it serves, whatever task it was given for that."""
    previous_member: "Turn | None" = None
    """The turn before it under the same call, or directly under the same owner."""
    has_next_member: bool = False
    followed: bool = False
    continues: "Turn | None" = None
    """The turn whose packet it goes on with."""
    continued: bool = False
    retries: "Turn | None" = None
    """The turn that failed at the same task in an earlier trace."""
    earlier: bool = False
    """It is from an earlier trace."""

    @property
    def step(self) -> int | None:
        return self.facts.step if self.groups or self.earlier else None

    @property
    def may_be_retried(self) -> bool:
        return self.ending is Ending.FAILED and self.facts.attempt_of is not None

    @property
    def model_calls(self) -> list[SpanFacts]:
        return [each for each in self.calls if each.kind is Kind.MODEL]

    def unlink(self) -> None:
        """Once it is done with. Collecting the cycles of a long trace would stop every thread for a second."""
        self.owner = self.previous_member = self.continues = self.retries = None
        self.children, self.sources, self.offers = [], [], []


@dataclass(frozen=True, eq=False)
class Source:
    turn: Turn | None
    """None for whoever called: the user, or the turn's owner."""
    basis: str = "stated"
    offer: Offer | None = None
    among: tuple[str, ...] = ()
    """The agents that it could as well have come from."""


def packet_id(*parts: object) -> str:
    return f"otel-{digest(*parts)}"


def find_turns(trace_id: str, tree: SpanTree) -> tuple[list[Turn], dict[str, Turn]]:
    """All turns, each after its owner, and the turn that each span belongs to."""
    turns: list[Turn] = []
    turn_of: dict[str, Turn] = {}
    attempts: dict[str, Turn] = {}
    steps: dict[Turn, SpanFacts] = {}
    loose: list[SpanFacts] = []
    stack: list[tuple[SpanFacts, Turn | None, SpanFacts | None, list[SpanFacts]]]
    stack = [(top, None, None, []) for top in sorted(tree.tops(), key=lambda each: -each.start)]
    while stack:
        facts, turn, call, groups = stack.pop()
        if facts.kind is Kind.AGENT:
            is_repeat = turn and not (call or groups) and (facts.name == turn.name or turn.facts.is_client)
            same = turn if is_repeat else attempts.get(facts.attempt_of or "")
            if same is None:
                same = Turn(facts, facts.name or "agent", facts.start, facts.end, facts.ending, owner=turn, call=call)
                same.groups = groups
                turns.append(same)
                if facts.attempt_of:
                    attempts[facts.attempt_of] = same
            _add_span(same, facts, inside=bool(is_repeat))
            turn, call, groups = same, None, []
        elif facts.kind is Kind.GROUP:
            groups = [*groups[-8:], facts]
        elif facts.kind in (Kind.MODEL, Kind.TOOL) and not (facts.transfers and facts.kind is Kind.TOOL):
            (turn.calls if turn else loose).append(facts)
        elif facts.kind is Kind.STEP and turn:
            steps[turn] = facts
        if facts.kind is Kind.TOOL and turn and not facts.transfers:
            call, groups = facts, []
        if turn:
            turn_of[facts.id] = turn
            turn.end = max(turn.end, facts.end) if turn.ending is Ending.OPEN else turn.end
            _add_offers(trace_id, turn, facts)
        inside = sorted(tree.children(facts.id), key=lambda each: -each.start)
        stack += [(each, turn, call, groups) for each in inside]
    _place_loose_calls(tree, turns, loose)
    _lift_nested_targets(turns)
    for turn in turns:
        if turn.owner:
            turn.owner.children.append(turn)
    for turn in reversed(turns):
        _conclude(turn, steps.get(turn))
    return turns, turn_of


def _add_span(turn: Turn, facts: SpanFacts, inside: bool) -> None:
    """The last attempt says how a turn ended. If a caller and a server both report it, the server's word stands."""
    turn.spans.append(facts)
    turn.input, turn.request = turn.input or facts.input, turn.request or facts.request
    turn.output, turn.end = facts.output or turn.output, max(turn.end, facts.end)
    if not inside:
        turn.ending, turn.error = facts.ending, facts.error
    elif turn.facts.is_client:
        turn.name = facts.name or turn.name
    has_ended = Ending.OPEN not in (turn.facts.ending, facts.ending)
    if inside and has_ended and (facts.error or not turn.facts.error):
        turn.ending, turn.error = facts.ending, facts.error


def _add_offers(trace_id: str, turn: Turn, facts: SpanFacts) -> None:
    at = facts.end if facts.kind is Kind.AGENT else facts.start
    # A message about a transfer can be handled after its source has ended.
    at = at if turn.ending is Ending.OPEN else min(at, turn.end)
    for number, transfer in enumerate(facts.transfers):
        turn.offers.append(Offer(packet_id(trace_id, facts.id, number), turn, transfer, at, facts.record))


def _place_loose_calls(tree: SpanTree, turns: list[Turn], loose: list[SpanFacts]) -> None:
    """A model call outside any agent, such as a selector's, counts with the turn that it ran in or that came next."""
    by_end = sorted(turns, key=lambda turn: turn.end) if loose else []
    is_whole = len(tree.tops()) == 1
    for call in loose if turns else ():
        if call.kind is Kind.MODEL and (is_whole or tree.get(call.parent)):
            index = bisect_left(by_end, call.end, key=lambda turn: turn.end)
            call.notes = {"outside": True}
            by_end[min(index, len(by_end) - 1)].calls.append(call)


def _lift_nested_targets(turns: list[Turn]) -> None:
    """The target of a transfer may run inside its source's span. It is still the next turn, and no delegate."""
    nested_in = {turn: turn.owner for turn in turns}
    for turn, source in nested_in.items():
        if source is None or turn.call or turn.groups:
            continue
        offers = (each for each in source.offers if each.at <= turn.start and not each.transfer.delegates)
        if any(each.transfer.target in (None, turn.name) for each in offers):
            turn.owner, turn.call, turn.groups, source.end = source.owner, source.call, source.groups, turn.start
            if turn.error:
                source.ending, source.error = Ending.DONE, None


def _conclude(turn: Turn, last_step: SpanFacts | None) -> None:
    turn.calls.sort(key=lambda call: (call.start, call.id))
    models = [each for each in turn.model_calls if not each.notes.get("outside")]
    last = models[-1] if models else None
    if turn.ending is Ending.DONE and all(each.transfer.refused for each in turn.offers):
        failed = last_step if last_step and last_step.error else None if turn.output else last
        if failed and failed.error and not (last and last.start > failed.end):
            turn.ending, turn.error = Ending.FAILED, failed.error
    if turn.ending is Ending.DONE:
        tools = {each.call_id or each.name: each for each in turn.calls if each.kind is Kind.TOOL}
        delegates = {each.name: each for each in turn.children}
        inner: list[SpanFacts | Turn] = [*tools.values(), *delegates.values()]
        if any(each.ending is Ending.PAUSED and not (last and last.start > each.end) for each in inner):
            turn.ending = Ending.PAUSED
    turn.request = turn.request or (models[0].request if models and turn.step is None else None)
    if turn.output is None and turn.ending is Ending.DONE and turn.step is None:
        turn.output = last.output if last else turn.children[-1].output if turn.children else None
    _count_own_usage(turn, models)
    own = (each.usage.get("inputTokens", 0) for each in turn.model_calls)
    turn.input_tokens = sum(own) + sum(each.input_tokens for each in turn.children)


def _count_own_usage(turn: Turn, models: list[SpanFacts]) -> None:
    """Usage on an agent's own span counts only where no call has it too."""
    stated = next((each for each in reversed(turn.spans) if each.usage), None)
    if stated is None or any(each.usage for each in models):
        return
    # An agent that only runs others may state their sum. One that calls tools has asked a model itself.
    if not turn.calls and stated.usage.get("inputTokens") == sum(each.input_tokens for each in turn.children) > 0:
        return
    if models:
        models[-1].usage = stated.usage
    else:
        call = SpanFacts(f"{stated.id} usage", stated.start, stated.end, stated.record, kind=Kind.MODEL)
        call.name, call.usage, call.output = stated.notes.get("model"), stated.usage, turn.output
        turn.calls.append(call)
