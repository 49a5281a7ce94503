"""Who had control before each turn. The turns under one call, or at the top of a run, are decided together."""

from collections import Counter, deque
from heapq import heappop, heappush
from itertools import count, groupby

from handoffs.formats.otlp.inference.data_flow import DataFlow
from handoffs.formats.otlp.inference.nesting import SLACK
from handoffs.formats.otlp.inference.steps import Steps
from handoffs.formats.otlp.inference.turns import Offer, Source, Turn
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, Value
from handoffs.formats.otlp.span_tree import SpanTree

_LOOKED_BACK = 8
_LOOKED_AHEAD = 4
_MOST_BRANCHES = 32
_MOST_LINKS = 10_000


class _Flow:
    """The turns so far in one group, or in none."""

    def __init__(self) -> None:
        self._running: list[tuple[int, int, Turn]] = []
        self._order = count()
        self.ended: deque[Turn] = deque(maxlen=_LOOKED_BACK)
        self._unfollowed: list[Turn] = []
        self.last: Turn | None = None
        self.latest: dict[str, Turn] = {}
        self.entries: set[str] = set()
        """The agents that the user has called."""

    def add(self, turn: Turn) -> None:
        slack = min(SLACK, (turn.end - turn.start) // 2)
        heappush(self._running, (turn.end - slack, next(self._order), turn))
        self.last = self.latest[turn.name] = turn

    def before(self, start: int) -> list[Turn]:
        """Those that had ended by then with nothing to follow them, or else the last to end."""
        self._unfollowed = [each for each in self._unfollowed if not each.followed][-_MOST_BRANCHES:]
        while self._running and self._running[0][0] <= start:
            self.ended.append(turn := heappop(self._running)[2])
            self._unfollowed += [] if turn.followed else [turn]
        return self._unfollowed or list(self.ended)[-1:]

    @property
    def has_others_running(self) -> bool:
        return bool(self._running)


class Sources:
    def __init__(self, tree: SpanTree, turn_of: dict[str, Turn], data: DataFlow, offers: list[Offer]) -> None:
        """`offers` were made before these turns: by the user, or in an earlier trace."""
        self._tree, self._turn_of, self._data = tree, turn_of, data
        self._flows: dict[str | None, _Flow] = {}
        self._offers: dict[str | None, list[Offer]] = {}
        self._remaining: Counter[str] = Counter()
        self._offer(offers)

    def find(self, turns: list[Turn]) -> None:
        """The turns are in order of their start, after any from an earlier trace."""
        self._remaining.update(turn.name for turn in turns)
        graphs: dict[str | None, list[Turn]] = {}
        for turn in turns:
            if turn.step is not None:
                graphs.setdefault(turn.groups[-1].id if turn.groups else None, []).append(turn)
        for nodes in graphs.values():
            self._find_in_graph(nodes)
        for turn in turns:
            self._remaining[turn.name] -= 1
            flows = [self._flow(None), *(self._flow(group.id) for group in turn.groups)]
            if not (turn.earlier or turn.continues or turn.sources):
                turn.sources = self._stated(turn, flows[-1]) or self._by_order(turn)
            for source in turn.sources:
                if source.turn:
                    source.turn.followed = True
                else:
                    flows[0].entries.add(turn.name)
            if turn.continues:
                turn.continues.followed = turn.continues.continued = True
            for flow in flows:
                flow.add(turn)
            if turn.step is None:
                self._offer(list({each.transfer.target: each for each in turn.offers}.values()))
                for repeated in set(turn.offers).difference({e.transfer.target: e for e in turn.offers}.values()):
                    repeated.taken = True

    def _flow(self, group: str | None) -> _Flow:
        return self._flows.get(group) or self._flows.setdefault(group, _Flow())

    def _offer(self, offers: list[Offer]) -> None:
        for offer in offers:
            if not (offer.taken or offer.transfer.refused):
                self._offers.setdefault(offer.transfer.target, []).append(offer)

    def _find_in_graph(self, nodes: list[Turn]) -> None:
        awaited = {name for node in nodes for name in node.facts.sources}
        steps = Steps(nodes[-1].groups[-1].edges if nodes[-1].groups else [], awaited, self._data)
        nodes = sorted((node for node in nodes if not node.continued), key=lambda node: node.step or 0)
        batches = [list(batch) for _, batch in groupby(nodes, lambda node: node.step)]
        for number, batch in enumerate(batches, 1):
            steps.add(batch, batches[number : number + _LOOKED_AHEAD])

    def _stated(self, turn: Turn, flow: _Flow) -> list[Source]:
        if taken := self._take_offers(turn):
            return [Source(each.source, "stated" if each.transfer.target else "order", each) for each in taken]
        if turn.facts.links:
            linked = self._linked(turn)
            if linked == [None] or all(each and each.owner is turn.owner and each is not turn for each in linked):
                return [Source(each) for each in linked]
        own = flow.latest.get(turn.name)
        named = [flow.latest.get(name) for name in turn.facts.sources]
        if all(named):
            # On a later lap of a cycle, sources from before its last turn are listed again.
            return [Source(each) for each in named if each and not (own and each.end <= own.start + SLACK)]
        return []

    def _take_offers(self, turn: Turn) -> list[Offer]:
        for target in (turn.name, None):
            offers = self._offers.get(target, [])
            ready = [each for each in offers[-_MOST_BRANCHES:] if each.at <= turn.start + SLACK]
            if target is None:
                ready = [each for each in ready[-1:] if not (each.source and each.source.name == turn.name)]
            if ready:
                last = ready[-1].source
                # Transfers from parallel branches join here, unless the agent runs again for the others.
                beside = [e for e in ready[:-1] if e.source and last and e.source.end > last.start + SLACK]
                taken = [*([] if self._remaining[turn.name] else beside), ready[-1]]
                for offer in taken:
                    offer.taken = True
                    offers.remove(offer)
                return taken
        return []

    def _linked(self, turn: Turn) -> list[Turn | None]:
        """A link may lead through spans of the framework's own, which are no turns."""
        found: dict[Turn | None, None] = {}
        stack, seen = list(turn.facts.links), set[str]()
        while stack and len(seen) < _MOST_LINKS:
            facts = self._tree.get(stack.pop())
            if facts and facts.id not in seen:
                seen.add(facts.id)
                owner, above = self._turn_of.get(facts.id), self._tree.get(facts.parent)
                if owner is not turn.owner:
                    found[owner] = None
                elif above and above.kind is Kind.OTHER and "executor" in above.notes:
                    stack += above.links
                    found |= {} if above.links else {None: None}
        return [each for each in found if each or len(found) == 1]

    def _by_order(self, turn: Turn) -> list[Source]:
        start, request = turn.start, turn.request
        for group in reversed(turn.groups):
            # The first step of a graph has nothing before it in that graph.
            if (turn.step is None or group is not turn.groups[-1]) and (found := self._in_group(turn, group, start)):
                return found
            if turn.continues:
                return []
            start, request = min(start, group.start), group.request or request
        return [Source(None)] if turn.owner else self._in_program(turn, start, request)

    def _in_group(self, turn: Turn, group: SpanFacts, start: int) -> list[Source]:
        flow = self._flow(group.id)
        if turn.facts.batch and flow.last and flow.last.facts.batch == turn.facts.batch and flow.last is not turn:
            return [Source(each.turn, each.basis) for each in flow.last.sources]
        before = flow.before(start)
        if len(before) == 1 and before[0].name == turn.name and not turn.facts.sources:
            turn.continues = before[0]
            return []
        if turn.facts.team:
            return [Source(each, "order") for each in before]
        looks_back = not group.in_order
        return self._by_data(turn, flow, before, looks_back, in_request=looks_back) or _guess(flow, before)

    def _in_program(self, turn: Turn, start: int, request: Value | None) -> list[Source]:
        """The app's own code ran these one after another, and may have passed each the output of the last."""
        flow = self._flow(None)
        before = flow.before(start)
        if not before:
            return [Source(None)]
        last = before[-1]
        asked = last.groups[0].request if last.groups and last.groups[0].request else last.request
        is_same = request is not None and asked is not None and request.digest == asked.digest
        if len(before) == 1 and last.name == turn.name and not turn.groups and (is_same or request is None):
            turn.continues = last
            return []
        others = [each for each in before if each.name != turn.name]
        if others and not is_same and (read := self._by_data(turn, flow, others, True, in_request=True)):
            return read
        if not others or (request and not is_same and turn.name in flow.entries):
            return [Source(None)]
        if read := self._by_data(turn, flow, others, False, in_request=False):
            return read
        if is_same:
            return [Source(each.turn, each.basis) for each in last.sources] if not last.groups else [Source(None)]
        return _guess(flow, others)

    def _by_data(self, turn: Turn, flow: _Flow, before: list[Turn], looks_back: bool, in_request: bool) -> list[Source]:
        rivals = before[-_MOST_BRANCHES:]
        read = [each for each in rivals if self._data.read(turn, each, rivals, in_request=in_request)]
        if read:
            # Of a wide fan-in, the branches that were not looked at are taken to be like those that were.
            return [Source(each, "data") for each in (before if len(read) == _MOST_BRANCHES else read)]
        if any(each.output is None for each in before):
            return []
        # Another branch from the same source may already have ended.
        earlier = (each for each in reversed(flow.ended) if looks_back and each.followed and each.name != turn.name)
        found = next((each for each in earlier if self._data.read(turn, each, in_request=True)), None)
        return [Source(found, "data")] if found else []


def is_simply_called(turn: Turn) -> bool:
    """If it is alone too, as most delegates are, it can only have come from its caller."""
    is_linked = turn.earlier or turn.continues or turn.sources or turn.facts.links or turn.facts.sources
    return not (is_linked or turn.groups or turn.offers)


def _guess(flow: _Flow, before: list[Turn]) -> list[Source]:
    among = tuple(dict.fromkeys(each.name for each in before))[:_MOST_BRANCHES]
    # While another branch is running, this is the next of one branch and no join.
    chosen = before[-1:] if flow.has_others_running else before
    chosen = [each for each in chosen if each.ending is not Ending.FAILED] or chosen
    return [Source(each, "order", among=among if len(among) > 1 else ()) for each in chosen]
