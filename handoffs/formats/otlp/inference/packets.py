"""From turns and their sources to packets: what was passed, and what was asked."""

from handoffs.formats.otlp.contents import given_to
from handoffs.formats.otlp.inference.earlier import Request
from handoffs.formats.otlp.inference.turns import Offer, Packet, Source, Turn, packet_id
from handoffs.formats.otlp.span_facts import USER, Value

_MOST_CONSUMED = 1000


def assign_packets(trace_id: str, turn: Turn, request: Request) -> None:
    """Its owner and its sources have theirs. `request` is the user's, where that is no part of a turn's span."""
    if turn.continues and turn.continues.packets:
        turn.packets, turn.objective, turn.served = (
            turn.continues.packets,
            turn.continues.objective,
            turn.continues.served,
        )
        return
    if turn.retries:
        _assign_retry(trace_id, turn, turn.retries)
        return
    turn.continues, turn.sources = None, turn.sources or [Source(None)]
    # In a fan-in, the first by name has the work. Which branch ended first is chance.
    sources = sorted(turn.sources, key=lambda each: each.turn.name if each.turn else "")
    turn.objective = _objective(turn, sources[0], request.text)
    turn.served = (sources[0].turn.served if sources[0].turn else None) or turn.objective
    for source in sources:
        offer = source.offer
        if offer and offer.packet:
            turn.packets.append(offer.packet)
            continue
        caller = source.turn or turn.owner
        is_stated = offer is not None and not offer.transfer.tentative
        key = (source.turn.facts.id if source.turn else None,) if turn.packets else ()
        packet = Packet(
            offer.id if offer and is_stated else packet_id(trace_id, turn.facts.id, *key),
            caller.name if caller else USER,
            turn.name,
            min(turn.start, _sent_at(turn, source)),
            offer.record if offer and is_stated else turn.facts.record,
            source.basis,
            parent=turn.owner.packets[0].id if turn.owner and turn.owner.packets else None,
            consumes=_consumed(source.turn or _member_before(turn)) if caller else request.answers,
            payload=_payload(turn, source, request.payload),
            objective=turn.objective,
            rationale=offer.transfer.remark if offer else None,
            possible_sources=list(source.among),
            joins=turn.packets[0].id if turn.packets else None,
        )
        turn.packets.append(packet)
        if offer:
            offer.packet = packet


def _assign_retry(trace_id: str, turn: Turn, failed: Turn) -> None:
    """The failed packet ended in an earlier trace, so the same handoff is made again."""
    first, *branches = failed.packets
    turn.objective, turn.served = failed.objective, failed.served
    packet = Packet(
        packet_id(trace_id, turn.facts.id),
        first.source,
        turn.name,
        turn.start,
        turn.facts.record,
        first.basis,
        parent=turn.owner.packets[0].id if turn.owner and turn.owner.packets else None,
        consumes=[*first.consumes, *(each.id for each in branches)][:_MOST_CONSUMED],
        payload=turn.input,
        objective=turn.objective,
        retry_of=first.id,
    )
    turn.packets.append(packet)


def open_packet(offer: Offer, source: Turn) -> Packet:
    """For a transfer that its target has not taken."""
    transfer, own = offer.transfer, source.packets[0].id
    # A handoff to nobody may be why its source failed, and is then not built on that failure.
    is_cause = transfer.refused and source.error is not None
    above = source.owner.packets[0].id if source.owner else None
    return Packet(
        offer.id,
        source.name,
        transfer.target or "",
        offer.at,
        offer.record,
        parent=own if transfer.delegates else above,
        consumes=[] if transfer.delegates or is_cause else _consumed(source),
        payload=transfer.arguments,
        objective=transfer.task or source.objective,
        rationale=transfer.remark,
    )


def _consumed(source: Turn | None) -> list[str]:
    return [each.id for each in source.packets[:_MOST_CONSUMED]] if source else []


def _member_before(turn: Turn) -> Turn | None:
    """The members of a workflow agent, which calls no model itself, each build on the one before."""
    before = turn.previous_member
    return before if before and before.end <= turn.start and turn.owner and not turn.owner.calls else None


def _sent_at(turn: Turn, source: Source) -> int:
    if source.offer:
        return source.offer.at
    return turn.call.start if turn.call and source.turn is None and not turn.previous_member else turn.start


def _group_request(turn: Turn) -> Value | None:
    return next((group.request for group in turn.groups if group.request), None)


def _own_request(turn: Turn) -> Value | None:
    """A workflow agent calls no model, so it is taken to have been asked what its first member was."""
    for _ in range(8):
        if turn.request or turn.calls or not turn.children:
            break
        turn = turn.children[0]
    return turn.request


def _objective(turn: Turn, source: Source, request: Value | None) -> Value | None:
    """The stated task, or else the request being served. What another agent was prompted with is neither."""
    stated = (source.offer.transfer.task if source.offer else None) or turn.facts.task
    if stated:
        return stated
    if source.turn:
        # The state that a node gives its subgraph may end in a prompt of another node's.
        is_in_subgraph = turn.step is not None and turn.owner is not None and turn.call is None
        return (source.turn.served if is_in_subgraph else None) or _group_request(turn) or source.turn.served or request
    if turn.owner is None:
        return request or _group_request(turn) or _own_request(turn)
    if turn.call:
        is_alone = turn.previous_member is None and not turn.has_next_member
        return (turn.call.task if is_alone else None) or _group_request(turn) or turn.request or turn.call.task
    return (turn.request if turn.owner.calls and turn.step is None else None) or turn.owner.objective


def _payload(turn: Turn, source: Source, request: Value | None) -> Value | None:
    if turn.step is not None and turn.input:
        return turn.input
    stated = source.offer.transfer.arguments if source.offer else None
    if source.turn is None and turn.call and not ((turn.previous_member or turn.has_next_member) and turn.input):
        stated = turn.call.input
    if found := stated or turn.input:
        return found
    first = turn
    for _ in range(8):
        if first.calls or not first.children:
            break
        first = first.children[0]
    if prompted := next(filter(None, map(given_to, first.model_calls[:1])), None):
        return prompted
    if source.turn is None:
        return request if turn.owner is None else None
    # In a team everyone hears what the last speaker said.
    return source.turn.output if turn.facts.team else None
