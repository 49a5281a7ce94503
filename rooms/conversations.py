"""A room's conversation: what its agents said, with the handoffs that came, went and ended shown in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from handoffs.models import EventRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import brief
from handoffs.queries.snapshots import Snapshot
from rooms.excerpts import excerpts
from rooms.scene import Handoff, Scene, Tone

PAGE = 50
_LONGEST_MESSAGE = 1_500


@dataclass(slots=True)
class Entry:
    kind: Literal["message", "in", "out", "within", "result", "problem", "decision"]
    at: float
    seq: int
    who: str = ""
    """The agent that spoke, or the label of the room at a handoff's other end."""
    text: str = ""
    to: str = ""
    shortened: bool = False
    handoff: Handoff | None = None
    escalation: Escalation | None = None


@dataclass(frozen=True, slots=True)
class Conversation:
    entries: list[Entry]
    earlier: int
    later: int
    """How many entries come before these, and after."""
    end: int


def conversation(snapshot: Snapshot, scene: Scene, room: str, before: int | None = None) -> Conversation:
    """The last page of the conversation, or the page that ends just before the entry with this index."""
    members = {agent.name for agent in scene.agents.values() if agent.room == room}
    log = EventRow.objects.filter(project_id=snapshot.project_id)
    posted = log.filter(run_id=snapshot.run.id, type="message.posted")

    entries = [*_handoffs(snapshot, scene, room), *_decisions(snapshot, scene, members)]
    for seq, at, actor, packet_id in posted.values_list("seq", "at", "actor", "packet_id"):
        packet = snapshot.packets.get(packet_id or "")
        speaker = actor or (packet.target if packet else None)
        # As part of the query, a bound on seq would have SQLite read every event of the run.
        if speaker in members and snapshot.includes(seq):
            entries.append(Entry("message", scene.seconds(at), seq, speaker))
    entries.sort(key=lambda entry: (entry.at, entry.seq))

    end = len(entries) if before is None else min(max(before, PAGE), len(entries))
    shown = entries[max(end - PAGE, 0) : end]
    messages = {entry.seq: entry for entry in shown if entry.kind == "message"}
    for excerpt in excerpts(log.filter(seq__in=messages), PAGE):
        entry, details = messages[excerpt.seq], excerpt.content.get("details", {})
        text, to = details.get("text", ""), details.get("to") or ""
        entry.text, entry.shortened = brief(text, _LONGEST_MESSAGE), not excerpt.whole or len(text) > _LONGEST_MESSAGE
        entry.to = brief(", ".join(map(brief, to)) if isinstance(to, list) else to, 80)
    return Conversation(list(_without_echoes(shown)), end - len(shown), len(entries) - end, end)


def _without_echoes(entries: list[Entry]) -> Iterator[Entry]:
    """In a trace or a transcript, an agent's last words are usually its result as well."""
    last_said: dict[str, str] = {}
    for entry in entries:
        if entry.kind == "message":
            last_said[entry.who] = entry.text
        if entry.kind != "result" or brief(last_said.pop(entry.who, "")) != entry.text:
            yield entry


def _handoffs(snapshot: Snapshot, scene: Scene, room: str) -> Iterator[Entry]:
    for handoff in scene.handoffs:
        if room not in (handoff.source_room, handoff.target_room):
            continue
        packet = snapshot.packets[handoff.id]
        seq = packet.order[1]
        if handoff.target_room != room:
            yield Entry("out", handoff.sent, seq, scene.label(handoff.target_room), handoff=handoff)
            continue
        kind: Literal["in", "within"] = "within" if handoff.source_room == room else "in"
        yield Entry(kind, handoff.sent, seq, scene.label(handoff.source_room), handoff=handoff)
        if handoff.tone in (Tone.FAILED, Tone.UNACKNOWLEDGED):
            at = max(handoff.deadlines, default=handoff.sent) if handoff.ended is None else handoff.ended
            yield Entry("problem", at, packet.state.result_seq or seq, handoff.target, handoff.note, handoff=handoff)
        elif handoff.summary and handoff.ended is not None and not handoff.joins:
            seq = packet.state.result_seq or seq
            yield Entry("result", handoff.ended, seq, handoff.target, handoff.summary, handoff=handoff)


def _decisions(snapshot: Snapshot, scene: Scene, members: set[str]) -> Iterator[Entry]:
    for each in snapshot.escalations.values():
        packet = snapshot.packets.get(each.packet_id or "")
        if each.settled is not None and (each.asker in members or (packet and packet.target in members)):
            at = scene.seconds(each.settled - scene.lag)
            yield Entry("decision", at, each.settled_seq or 0, each.decided_by or "", each.note, escalation=each)
