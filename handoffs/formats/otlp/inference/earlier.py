"""What little a trace needs from those before it in its run: who was paused, who spoke last, what is still offered."""

from msgspec import Struct, field

from handoffs.formats.otlp.inference.turns import Offer, Packet, Source, Turn
from handoffs.formats.otlp.span_facts import USER, Ending, Kind, SpanFacts, Transfer, Value

_RECENT = 8
_MOST = 200


class EarlierOffer(Struct, omit_defaults=True):
    id: str
    transfer: Transfer
    at: int
    record: str
    created: bool = False


class EarlierTurn(Struct, omit_defaults=True):
    facts: SpanFacts
    packets: list[str]
    is_top: bool = True
    followed: bool = False
    sources: list[str | None] = []
    """The ids of the turns before it."""
    offers: list[EarlierOffer] = []
    handoff: tuple[str, str, list[str]] | None = None
    """If it may run again: its packet's source, basis and what it consumes."""


class Request(Struct, omit_defaults=True):
    """What the user asked of a team whose turns are traces of their own."""

    text: Value | None = None
    payload: Value | None = None
    answers: list[str] = []
    """The transfers to the user that it answers."""
    offer: EarlierOffer | None = None
    """The user's own transfer, if it has not been taken."""


class Earlier(Struct, omit_defaults=True):
    turns: list[EarlierTurn] = []
    request: Request = field(default_factory=Request)
    is_begun: bool = False


def remember(turns: list[Turn], nested: set[Turn]) -> list[EarlierTurn]:
    """The last turns at the top of a run, the nodes that a join may yet wait for, and all that may go on."""
    live = [turn for turn in turns if turn.packets and not turn.continued]
    top = [turn for turn in live if turn not in nested]
    last_step = max((turn.step for turn in top if turn.step is not None), default=None)
    recent = top[-_RECENT:] if last_step is None else [t for t in top if t.step == last_step or not t.followed]
    kept = set(recent).union(turn for turn in live if turn.ending is Ending.PAUSED or turn.may_be_retried)
    return [_remembered(turn, turn not in nested) for turn in live if turn in kept][-_MOST:]


def _remembered(turn: Turn, is_top: bool) -> EarlierTurn:
    own = turn.facts
    last_call = next((each.call_id for each in reversed(turn.calls) if each.kind is Kind.TOOL), own.call_id)
    facts = SpanFacts(own.id, turn.start, turn.end, own.record, None, Kind.AGENT, turn.name, turn.ending)
    facts.step, facts.batch, facts.attempt_of, facts.team = turn.step, own.batch, own.attempt_of, own.team
    facts.output, facts.request, facts.task, facts.call_id = turn.output, turn.request, turn.objective, last_call
    facts.input = turn.served
    offers = [offered(each) for each in turn.offers[:_MOST] if not each.taken and not each.transfer.refused]
    sources = [each.turn.facts.id if each.turn else None for each in turn.sources[:_RECENT]]
    packets = [each.id for each in turn.packets[:_MOST]]
    first = turn.packets[0]
    may_run_again = own.attempt_of and turn.ending is not Ending.DONE
    handoff = (first.source, first.basis, first.consumes[:_MOST]) if may_run_again else None
    return EarlierTurn(facts, packets, is_top, turn.followed, sources, offers, handoff)


def offered(offer: Offer) -> EarlierOffer:
    return EarlierOffer(offer.id, offer.transfer, offer.at, offer.record, offer.packet is not None)


def recall(earlier: Earlier, run: str) -> tuple[list[Turn], list[Turn]]:
    """The turns, and those of them that were at the top of the run."""
    turns: dict[str | None, Turn] = {}
    for each in earlier.turns:
        facts = each.facts
        turn = Turn(facts, facts.name or "", facts.start, facts.end, facts.ending, output=facts.output, run=run)
        turn.served = facts.input
        turn.request, turn.objective, turn.followed, turn.earlier = facts.request, facts.task, each.followed, True
        turn.packets = [Packet(id, "", turn.name, turn.start, facts.record, earlier=True) for id in each.packets]
        if each.handoff:
            turn.packets[0].source, turn.packets[0].basis, turn.packets[0].consumes = each.handoff
        turn.sources = [Source(turns.get(id), "order") for id in each.sources if id is None or id in turns]
        turn.offers = [recall_offer(offer, turn) for offer in each.offers]
        turns[facts.id] = turn
    return list(turns.values()), [turns[each.facts.id] for each in earlier.turns if each.is_top]


def recall_offer(offer: EarlierOffer, source: Turn | None) -> Offer:
    found = Offer(offer.id, source, offer.transfer, offer.at, offer.record)
    if offer.created:
        name, target = source.name if source else USER, offer.transfer.target or ""
        found.packet = Packet(offer.id, name, target, offer.at, offer.record, earlier=True)
        found.packet.objective = offer.transfer.task
    return found
