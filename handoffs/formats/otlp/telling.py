"""From notes to the events of the protocol."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from handoffs.formats.otlp.notes import Deed, Ended, Notes, Place, Seat, Spell, Trace, deed_key, packet_id, run_scope
from handoffs.formats.otlp.readings import USER, Ending, Kind, Role, clip
from handoffs.formats.otlp.seating import helpers_and_successor
from handoffs.formats.otlp.spans import parsed

Event = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNTRACED = "It paused for a person, and what came of that was not traced."


def of_trace(trace_id: str, trace: Trace) -> Iterator[Event]:
    """A trace with no agent in it is still a run, so that whoever sent it can see that it arrived."""
    if trace.runs or trace.outermost is None:
        return
    at, name, record = trace.outermost
    title = ": ".join(filter(None, (trace.service and trace.service[1], name)))
    yield _event("run.started", trace_id, None, None, at, record, name=title or None, tags=["otlp"])
    if trace.root:
        yield _event("run.finished", trace_id, None, None, trace.root.end, record)


def of_spell(notes: Notes, spell: Spell) -> Iterator[Event]:
    place = spell.place
    if place is None or not spell.shown:
        return
    seat, record = place.seat, spell.seen.record
    if seat.scope == run_scope(seat.run):
        yield from _of_run(notes, spell, place)
    if seat.packet is None:
        return
    if place.source:
        trail = spell.trail
        call = notes.deed(deed_key(trail.owner, trail.tool)) if trail.owner and trail.tool else None
        yield _event(
            "packet.created",
            seat.run,
            seat.packet,
            place.source,
            min(call.act.start, spell.start) if call and not spell.seen.in_team else spell.start,
            record,
            source=place.source,
            target=seat.agent,
            objective=seat.objective,
            payload=_payload(call.act.input if call else None),
            parentPacketId=seat.parent,
            consumes=place.consumes and [place.consumes],
            ackTimeoutMs=0,
        )
    taken = [packet_id(*transfer) for transfer in place.took]
    for packet in [seat.packet] if place.source else taken:
        yield _event("packet.acknowledged", seat.run, packet, seat.agent, spell.start, record)
    if spell.seen.ending is Ending.OPEN:
        return
    if spell.answer and not spell.spoke and spell.seen.role is Role.AGENT:
        yield _event("message.posted", seat.run, None, seat.agent, spell.seen.end, record, text=spell.answer[1])
    later = (notes.following(lane, place.entry) for lane in (place.agent_lane, place.task_lane))
    carried_on = any(each and each.shown and each.place and each.place.seat.packet == seat.packet for each in later)
    for packet in taken[:-1] + ([] if carried_on and not place.failure else [seat.packet]):
        yield _ending(notes, spell, place, packet)


def _ending(notes: Notes, spell: Spell, place: Place, packet: str) -> Event:
    seat, seen = place.seat, spell.seen
    helpers = [each for each in helpers_and_successor(notes, place)[0] if each.trace == spell.trace]
    at = max([seen.end, *(each.seen.end for each in helpers if each.calls_tools)])
    if seat.waiting and packet == seat.packet:
        return _event(
            "packet.status_changed", seat.run, packet, seat.agent, at, seen.record, toStatus="waiting_on_tool"
        )
    if place.failure:
        details: Event = {"finalStatus": "failed", "errorMessage": place.failure}
    elif seen.ending is Ending.CANCELLED:
        details = {"finalStatus": "cancelled"}
    else:
        targets = sorted({offer.target for deed in _transfers(notes, spell) if (offer := deed.offer)})
        handed = f"Handed over to {', '.join(targets)}." if targets else None
        summary = clip(spell.answer[1] if spell.answer else handed, 2000)
        details = {
            "finalStatus": "completed",
            "resultSummary": summary,
            "unknowns": [_UNTRACED] if place.paused else None,
        }
    # A packet that took several spells gets no count, rather than that of its last spell alone.
    if spell.tokens and (place.source or place.took):
        details["usage"] = {"tokens": spell.tokens}
    return _event("packet.terminal", seat.run, packet, seat.agent, at, seen.record, **details)


def _transfers(notes: Notes, spell: Spell) -> Iterator[Deed]:
    return filter(None, map(notes.deed, spell.transfers))


def _of_run(notes: Notes, spell: Spell, place: Place) -> Iterator[Event]:
    """The run's start and end, and what the person said, come from the spells at its top."""
    run, seen, trace = place.seat.run, spell.seen, notes.trace(spell.trace)
    sibling = notes.previous(place.sibling_lane, place.entry)
    previous = notes.spell(sibling.place.seat.acting) if sibling and sibling.place else None
    if previous is None:
        title = (trace.title or trace.service or (0, ""))[1]
        request = clip(" ".join((place.asked or "").split()), 100)
        # With no request to tell runs apart, a conversation id that a person chose will do.
        request = request or (run if len(run) < 32 else seen.agent)
        name = ": ".join(filter(None, (title, request)))
        yield _event("run.started", run, None, None, spell.start, seen.record, name=name, tags=["otlp"])
    repeats = previous and previous.place and (previous.trace == spell.trace or previous.place.asked == place.asked)
    if place.asked and (seen.role is Role.PERSON or not (repeats or place.took)):
        speaker = seen.agent if seen.role is Role.PERSON else USER
        text = spell.prompt[1] if spell.prompt else place.asked
        to = None if seen.role is Role.PERSON else seen.agent
        yield _event("message.posted", run, None, speaker, spell.start, seen.record, text=text, to=to)

    offers = [deed.offer for deed in _transfers(notes, spell) if deed.offer]
    if seen.ending is Ending.OPEN or place.seat.waiting or any(each.target == USER for each in offers):
        return
    if helpers_and_successor(notes, place)[1] is not None or place.beside_pause:
        return
    if trace.root and trace.over(spell.start):
        yield _event("run.finished", run, None, None, max(trace.root.end, seen.end), seen.record)
    elif not offers and (ended := notes.get(f"{run_scope(run)}ended", Ended)) and ended.at >= spell.start:
        yield _event("run.finished", run, None, None, max(ended.at, seen.end), seen.record)


def of_deed(notes: Notes, deed: Deed) -> Iterator[Event]:
    spell, act = notes.spell(deed.trail.owner), deed.act
    seat = spell.place.seat if spell and spell.place else None
    if seat is None or seat.agent is None:
        return
    if act.kind is Kind.TRANSFER:
        yield from _of_transfer(notes, deed, seat)
    elif act.kind is Kind.MODEL and act.output and not (deed.trail.in_answer or deed.trail.tool):
        yield _event("message.posted", seat.run, None, seat.agent, act.end, act.record, text=act.output)
    elif act.kind is Kind.TOOL and seat.packet:
        about = (seat.run, seat.packet, seat.agent)
        summary = clip(act.input, 500)
        yield _event("tool.invoked", *about, act.start, act.record, toolName=act.name, toolInputSummary=summary)
        if not act.paused:
            status, summary = "error" if act.error else "ok", clip(act.error or act.output, 500)
            result = {"toolName": act.name, "toolStatus": status, "toolOutputSummary": summary}
            yield _event("tool.returned", *about, act.end, act.record, **result)


def _of_transfer(notes: Notes, deed: Deed, seat: Seat) -> Iterator[Event]:
    offer, act, source = deed.offer, deed.act, notes.spell(seat.acting)
    if offer is None or source is None or source.place is None:
        return
    taken, trace, at = dict(deed.takers.values()), notes.trace(source.trace), offer.entry[0]
    for number in range(offer.count):
        packet = packet_id(deed.key, number)
        yield _event(
            "packet.created",
            seat.run,
            packet,
            seat.agent,
            at,
            act.record,
            source=seat.agent,
            target=offer.target,
            objective=(None if offer.arguments else taken.get(number)) or offer.objective,
            rationale=act.remark,
            payload=_payload(offer.arguments),
            parentPacketId=source.place.seat.parent,
            consumes=seat.packet and [seat.packet],
            ackTimeoutMs=None if offer.crosses_traces and offer.target != USER else 0,
        )
        if number not in taken and offer.target != USER and trace.root and trace.over(at):
            yield _event("packet.overdue", seat.run, packet, None, max(trace.root.end, at), act.record, deadline="ack")


def _payload(arguments: str | None) -> Any:
    """Deeply nested arguments stay text, so that the event is within the protocol's limits."""
    value = parsed(arguments) if arguments and arguments.count("[") + arguments.count("{") < 32 else None
    return (arguments if value is None else value) or None


def _event(
    kind: str, run: str, packet: str | None, actor: str | None, at: int, record: str, /, **details: Any
) -> Event:
    event = {
        "event": kind,
        "runId": run,
        "timestamp": (_EPOCH + timedelta(microseconds=at // 1000)).isoformat(),
        "record": record,
        "details": {name: value for name, value in details.items() if value is not None},
    }
    if packet:
        event["packetId"] = packet
    if actor:
        event["actor"] = actor
    return event
