"""From a snapshot of a run to the scene that its pictures are drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from handoffs.protocol.json_values import brief
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import FINAL, Finding, OpenCall, Packet
from handoffs.protocol.timestamps import MILLISECOND, SECOND
from handoffs.queries.snapshots import Snapshot
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms
from rooms.models import room_labels
from rooms.scene import Agent, Handoff, Scene, Tone
from rooms.short_names import both_ends

UNKNOWN = "(unknown)"
"""Stands for an end of a handoff whose `packet.created` has not arrived."""

QUIET = 60 * SECOND
"""A run with nothing open that says no more for this long is no longer taken to be running."""
_WORDS = {
    "scope_violation": "out of scope",
    "illegal_transition": "illegal step",
    "verification_failed": "bad result",
    "contradiction": "disputed",
    "duplicate_work": "duplicate",
    "failed": "failed",
    "blocked": "blocked",
    "stalled": "stalled",
    "handoff_loop": "loop",
}


def build_scene(snapshot: Snapshot, now: int | None = None, path_from: str | None = None) -> Scene:
    """`now` is Transom's clock. Without it, and in a replay, time stands still at the last event.

    `path_from` is the broken packet whose path is marked, if not the first break.
    """
    run, lineage = snapshot.run, snapshot.lineage
    scene = Scene([], {}, 0, origin=_origin(snapshot), lag=_lag(snapshot), labels=room_labels(snapshot.project_id))
    if "untimed" in run.tags:
        # Its importer set the messages a microsecond apart.
        scene.steps = (run.last_at or 0) - scene.origin + 1
    rooms = assign_rooms(snapshot, placements(snapshot.project_id))
    scene.agents = {name: Agent(name, room) for name, room in rooms.items()}
    for name, presence in snapshot.presences.items():
        agent = scene.agents[name]
        agent.role, agent.said, agent.said_at = presence.role, presence.said, scene.seconds(presence.said_at or 0)

    questions = {}
    waiting = [each for each in snapshot.escalations.values() if each.state == "open"]
    for escalation in waiting:
        packet = snapshot.packets.get(escalation.packet_id or "")
        if packet:
            questions[packet.id] = escalation.question
        if asker := packet.target if packet and (escalation.at_gate or not escalation.asker) else escalation.asker:
            scene.agents.setdefault(asker, Agent(asker, asker)).asking = escalation.question

    scene.first_break = lineage.first_break.packet.id if lineage.first_break else None
    scene.handoffs = _handoffs(snapshot, scene, rooms, questions, path_from or scene.first_break)
    if any(each.source == UNKNOWN or each.target == UNKNOWN for each in scene.handoffs):
        scene.agents.setdefault(UNKNOWN, Agent(UNKNOWN, UNKNOWN))
    last = max(
        [scene.seconds(run.last_at or 0), *[each.ended or each.acknowledged or each.sent for each in scene.handoffs]]
    )

    # Many senders never say that a run has finished, so one with nothing open stops its clock after a while.
    under_way = bool(waiting) or any(each.ended is None for each in scene.handoffs)
    if now is not None and snapshot.at is None and not scene.steps:
        is_dead = run.never_ended and not waiting
        scene.live = (under_way and not is_dead) or (not run.finished and now - run.updated < QUIET)
    present = now if scene.live else run.updated if under_way else None
    scene.now = last if present is None else max(last, scene.seconds(present - scene.lag))
    if not scene.steps:
        scene.present = ((present or run.updated) - scene.origin) / SECOND
    return scene


@dataclass(frozen=True)
class _Built:
    frame: tuple[object, ...] = ()
    rooms: Mapping[str, str] = field(default_factory=dict)
    handoffs: Mapping[str, tuple[tuple[object, ...], Handoff]] = field(default_factory=dict)
    """Each with all that it was made from."""


@lru_cache(maxsize=8)
def _last_built(_project_id: int, _run_id: str) -> list[_Built]:
    return [_Built()]


def _handoffs(
    snapshot: Snapshot, scene: Scene, rooms: Mapping[str, str], questions: dict[str, str], path_from: str | None
) -> list[Handoff]:
    """A live run's scene is built after every change, so unchanged handoffs are taken from the last one."""
    run, lineage, slot = snapshot.run, snapshot.lineage, _last_built(snapshot.project_id, snapshot.run.id)
    frame, earlier = (scene.origin, scene.steps, run.finish), slot[0]
    known = earlier.handoffs if earlier.frame == frame and earlier.rooms.items() <= rooms.items() else {}
    path = {path_from, *lineage.tainted_from(path_from)} if path_from else set()
    built = {}
    for key, packet in snapshot.packets.items():
        findings, question, parent = lineage.findings[key], questions.get(key), lineage.links.parent.get(key)
        handled, on_path = key in lineage.handled, key in path
        is_origin = key == scene.first_break or key not in lineage.tainted_by
        blames_source = is_origin and not handled and _is_bad_handoff(lineage, key)
        built_on = _built_on(lineage, key) if key in lineage.tainted_by else ""
        causes = (packet, findings, question, parent, handled, on_path, blames_source, built_on)
        if (before := known.get(key)) and before[0] == causes:
            built[key] = before
            continue
        handoff = _handoff(packet, findings, question, scene, rooms)
        handoff.parent = parent or (packet.parent_id if packet.parent_id != key else None)
        handoff.handled, handoff.on_path, handoff.blames_source = handled, on_path, blames_source
        if handoff.tone is Tone.TAINTED:
            handoff.note = built_on
        if handoff.joins and (work := snapshot.packets.get(handoff.joins)):
            handoff.summary = f"The work is on another handoff, from {brief(work.source or UNKNOWN, 40)}."
        if handoff.ended is None and packet.state.closed and run.finish:
            handoff.ended = max(scene.seconds(run.finish.at), handoff.acknowledged or handoff.sent)
        built[key] = causes, handoff
    slot[0] = _Built(frame, rooms, built)
    return [handoff for _, handoff in built.values()]


def _is_bad_handoff(lineage: Lineage, packet_id: str) -> bool:
    """Whether its source is to blame. A loop is nobody's alone, and a held packet may yet be approved."""
    if packet_id not in lineage.broken or lineage.packets[packet_id].state.delivery == "held":
        return False
    fault = lineage.fault(packet_id)
    return fault.side == "handoff" and fault.code not in ("unacknowledged", "handoff_loop")


def _built_on(lineage: Lineage, packet_id: str) -> str:
    cause = lineage.packets[lineage.tainted_by[packet_id][0]]
    if _is_bad_handoff(lineage, cause.id):
        return f"Built on a bad handoff from {cause.source or UNKNOWN}."
    return f"Built on {cause.target}’s {'broken' if cause.id in lineage.broken else 'tainted'} work."


def _origin(snapshot: Snapshot) -> int:
    started, packets = snapshot.run.started_at, snapshot.packets.values()
    first = next((packet.created_at for packet in packets), None)
    if started is None or first is None:
        return started or first or 0
    # A receiver whose clock is behind seems to answer before the run began. That is not when it began.
    early = (step.at for packet in packets if packet.first_at < packet.created_at for step in packet.steps)
    if started >= first or started in early:
        return first
    return started


def _lag(snapshot: Snapshot) -> int:
    newest = next((packet.terms for packet in reversed(snapshot.packets.values()) if packet.terms), None)
    latest = snapshot.run.updated - (snapshot.run.last_at or 0)
    if newest and newest.inferred:
        # A span may be exported, or inferred again, long after it began. The quickest arrival is nearest the truth.
        return min(latest, *(each.terms.received - each.terms.at for each in snapshot.packets.values() if each.terms))
    return newest.received - newest.at if newest else latest


def _handoff(
    packet: Packet, findings: list[Finding], question: str | None, scene: Scene, rooms: Mapping[str, str]
) -> Handoff:
    state, terms, calls = packet.state, packet.terms, packet.open_calls
    source, target = packet.source or UNKNOWN, state.target or UNKNOWN
    tone, word = _tone(packet, findings, question is not None)
    return Handoff(
        id=packet.id,
        source=source,
        target=target,
        source_room=rooms.get(source, UNKNOWN),
        target_room=rooms.get(target, UNKNOWN),
        sent=scene.seconds(packet.created_at),
        acknowledged=None if state.acknowledged_at is None else scene.seconds(state.acknowledged_at),
        ended=None if state.ended_at is None else scene.seconds(state.ended_at),
        deadlines=tuple(map(scene.seconds, _missed(packet))) if packet.overdue and not scene.steps else (),
        due=None if state.due is None else (state.due - scene.origin) / SECOND,
        objective=packet.objective,
        delivery=state.delivery,
        status=state.status,
        verdict=state.verdict.verdict if state.verdict else None,
        tone=tone,
        word=word,
        note=_note(findings, word, question).replace(target, both_ends(target, 40)) if findings or question else "",
        summary=state.ending.summary if state.ending else "",
        declined=state.reason == "RECEIVER_REJECTED",
        codes=tuple(each.code for each in findings) if findings else (),
        clears_target=word == "bad handoff" and not any(f.side == "task" and f.severity == "error" for f in findings),
        ahead=terms is not None and terms.at > terms.received,
        traced=terms is not None and terms.basis is not None,
        guessed=terms is not None and (terms.basis == "order" or bool(terms.possible_sources)),
        joins=terms.joins if terms else None,
        call=_called(calls) if calls else "",
        call_since=scene.seconds(calls[0].since) if calls else 0,
    )


def _called(calls: list[OpenCall]) -> str:
    name = calls[0].name or f"a {calls[0].kind}"
    return name if len(calls) == 1 else f"{name} and {len(calls) - 1} more"


def _missed(packet: Packet) -> list[int]:
    """When its deadlines fell. One that stood still for a person, or began again, has no plain place."""
    if packet.terms is None or packet.waits or packet.ack_clock:
        return []
    timeouts = {"ack": packet.terms.ruling.ack_timeout_ms, "work": packet.terms.timeout_ms}
    return [packet.created_at + int(timeouts[name] * MILLISECOND) for name in packet.overdue if timeouts[name]]


def _tone(packet: Packet, findings: list[Finding], asking: bool) -> tuple[Tone, str]:
    delivery, status = packet.state.delivery, packet.state.status
    if delivery == "rejected":
        return Tone.FAILED, "rejected"
    if delivery == "unacknowledged":
        return Tone.UNACKNOWLEDGED, "unacknowledged"
    if delivery == "held" or asking:
        return Tone.APPROVAL, "held" if delivery == "held" else "needs approval"
    if findings and findings[0].severity == "error":
        worst = findings[0]
        if worst.side == "upstream":
            return Tone.TAINTED, "tainted"
        return Tone.FAILED, _WORDS.get(worst.code, "bad handoff" if worst.side == "handoff" else "bad work")
    if status in FINAL:
        return Tone.DONE, "done" if status == "completed" else "withdrawn" if delivery == "withdrawn" else status
    return (Tone.WORKING, "working") if delivery == "acknowledged" else (Tone.WAITING, "sent")


def _note(findings: list[Finding], word: str, question: str | None) -> str:
    if question and (word != "held" or not findings or findings[0].severity != "error"):
        return question
    return next((each.message for each in findings if each.code == word), findings[0].message) if findings else ""
