"""From packets and turns to the events of the protocol. Payloads stay references until `filled` is asked for them."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.inference.turns import Packet, Turn
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, Value
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief

_LENGTHS = {"objective": 2000, "resultSummary": 2000, "text": 20_000, "toolInputSummary": 500, "toolOutputSummary": 500}
"""Longer texts are cut here. The span's record keeps all of them."""


class Planned(Struct):
    kind: str
    run: str
    packet: str | None
    actor: str | None
    at: int
    record: str
    details: Json
    id: str = ""
    """The same for the same content, so an event that has not changed is never written again.

    It starts with part of the trace's id, so that a commit changes few pages of the index of ids.
    """

    def __post_init__(self) -> None:
        self.details = {name: value for name, value in self.details.items() if value is not None and value != []}
        said = msgspec.json.encode([self.kind, self.run, self.packet, self.actor, self.at, self.record, self.details])
        self.id = f"otel-{self.record[24:32]}{blake2b(said, digest_size=10).hexdigest()}"

    def values(self) -> list[Value]:
        return [each for each in self.details.values() if type(each) is Value]

    def filled(self, contents: Contents, *, with_data: bool = True) -> Json:
        details: Json = {}
        for name, value in self.details.items():
            if type(value) is not Value:
                details[name] = value
            elif name in _LENGTHS:
                data = contents.get(value)
                if isinstance(data, str) or (data is not None and name != "resultSummary"):
                    details[name] = brief(data, _LENGTHS[name])
            else:
                data = contents.get(value) if with_data else None
                if data is not None:
                    details[name] = data
                if data is None or value.partial:
                    details["notRecorded"] = [name]
        content: Json = {"event": self.kind, "eventId": self.id, "runId": self.run}
        if self.packet:
            content["packetId"] = self.packet
        if self.actor:
            content["actor"] = self.actor
        content["timestamp"], content["details"], content["record"] = _time(self.at), details, self.record
        return content


def created(run: str, packet: Packet) -> Planned:
    details = {
        "source": packet.source,
        "target": packet.target,
        "objective": packet.objective,
        "rationale": packet.rationale,
        "payload": packet.payload,
        "notRecorded": None if packet.payload else ["payload"],
        "parentPacketId": packet.parent,
        "consumes": packet.consumes,
        "basis": packet.basis,
        "possibleSources": packet.possible_sources,
        "joins": packet.joins,
        "loop": packet.loop,
        "meta": {"retryOf": packet.retry_of} if packet.retry_of else None,
        "ackTimeoutMs": 0,
    }
    return Planned("packet.created", run, packet.id, packet.source, packet.at, packet.record, details)


def of_turn(turn: Turn) -> Iterator[Planned]:
    def event(kind: str, packet: Packet, at: int, **details: Any) -> Planned:
        return Planned(kind, turn.run, packet.id, turn.name, at, turn.facts.record, details)

    own = turn.packets[0]
    if turn.continues is None:
        for packet in turn.packets:
            if not packet.earlier:
                yield created(turn.run, packet)
            yield event("packet.acknowledged", packet, turn.start)
            if packet is not own:
                joined = f"{turn.name} took it up together with the work of {own.source or 'another branch'}."
                ending = {"finalStatus": "completed", "resultSummary": joined, "notRecorded": ["output"]}
                yield event("packet.terminal", packet, turn.start, **ending)
    elif turn.continues.earlier and turn.ending is Ending.OPEN:
        yield event("packet.status_changed", own, turn.start, toStatus="running")
    for call in turn.calls:
        yield from _of_call(turn, call)
    if turn.continued or turn.ending is Ending.OPEN:
        return
    if turn.ending is Ending.PAUSED:
        yield event("packet.status_changed", own, turn.end, toStatus="waiting_on_tool")
    elif turn.ending is Ending.FAILED:
        yield event("packet.terminal", own, turn.end, finalStatus="failed", errorMessage=turn.error)
    elif turn.ending is Ending.CANCELLED:
        yield event("packet.terminal", own, turn.end, finalStatus="cancelled")
    else:
        answer = next((each.output for each in reversed(turn.model_calls) if each.output), None)
        targets = sorted({each.packet.target for each in turn.offers if each.packet})
        summary = answer or turn.output or (brief(f"Handed over to {', '.join(targets)}.") if targets else None)
        result = {"resultSummary": summary, "output": turn.output, "notRecorded": None if turn.output else ["output"]}
        yield event("packet.terminal", own, turn.end, finalStatus="completed", **result)
        if turn.output and not answer and turn.step is None and not turn.children:
            yield Planned(
                "message.posted", turn.run, None, turn.name, turn.end, turn.facts.record, {"text": turn.output}
            )


def untraced_end(turn: Turn, at: int, why: str) -> Planned:
    details = {"finalStatus": "completed", "unknowns": [why], "notRecorded": ["output"]}
    return Planned(
        "packet.terminal", turn.run, turn.packets[0].id, turn.name, max(at, turn.end), turn.facts.record, details
    )


def overdue(run: str, packet: Packet, deadline: str, at: int, reason: str | None) -> Planned:
    details = {"deadline": deadline, "reason": reason}
    return Planned("packet.overdue", run, packet.id, None, max(at, packet.at), packet.record, details)


def _of_call(turn: Turn, call: SpanFacts) -> Iterator[Planned]:
    def event(kind: str, at: int, value: Value | None, **details: Any) -> Planned:
        details["callId"] = f"{call.id}/{call.call_id}" if call.call_id else call.id
        return Planned(
            kind, turn.run, turn.packets[0].id, turn.name, at, value.record if value else call.record, details
        )

    if call.kind is Kind.TOOL:
        yield event("tool.invoked", call.start, call.input, toolName=call.name, toolInputSummary=call.input)
        if call.ending not in (Ending.OPEN, Ending.PAUSED):
            result = {"toolStatus": "error" if call.error else "ok", "toolOutputSummary": call.error or call.output}
            yield event("tool.returned", call.end, call.output, toolName=call.name, **result)
    elif call.ending is Ending.OPEN:
        yield event("model.started", call.start, None, model=call.name)
    else:
        about = {"model": call.name, "provider": call.provider, "usage": call.usage or None, "error": call.error}
        yield event("model.called", call.end, None, startedAt=_time(call.start), **about)
        if call.output:
            yield Planned("message.posted", turn.run, None, turn.name, call.end, call.record, {"text": call.output})


def _time(nanoseconds: int) -> str:
    return timestamps.iso(nanoseconds // 1000)
