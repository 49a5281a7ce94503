"""When inference takes a packet or a run away, what people said of it goes to whatever stands in its place."""

from bisect import bisect_left
from collections.abc import Callable, Hashable

from handoffs.formats.otlp.inference import Packet
from handoffs.ingest.traces.planning import Plan
from handoffs.protocol import retraction
from handoffs.protocol.admission import record
from handoffs.protocol.events import Event, from_content
from handoffs.protocol.json_values import dump
from handoffs.store import aliases, log
from handoffs.store.project_state import StoredProjectState

_LIKENESSES: list[Callable[[str, str], Hashable]] = [
    lambda source, target: (source, target),
    lambda source, target: target,
    lambda source, target: None,
]


def replace(
    project_state: StoredProjectState, plans: list[Plan], removed: list[Event]
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the successors of the packets and of the runs that are gone."""
    created = {each.seq: each for each in removed if each.type == "packet.created"}
    packets: dict[str, tuple[str, str]] = {}
    for plan in plans:
        current = plan.inference.packets if plan.inference else []
        kept = {each.id for each in current}
        gone = [created[each.seq] for each in plan.removed if each.seq in created and each.packet not in kept]
        for old, new in _match(gone, current).items():
            if packet := project_state.packet(new):
                packets[old] = new, packet.run_id
    if packets:
        _move_verdicts(project_state, packets)
        aliases.add(project_state.project_id, "packet", packets)

    runs: dict[str, tuple[str, str]] = {}
    for plan in plans:
        now_in = list(plan.inference.runs) if plan.inference else []
        for run_id in {each.run for each in plan.removed}.difference(now_in) if now_in else ():
            _forget_marks(project_state, run_id)
            if not project_state.run(run_id).events:
                runs[run_id] = now_in[0], now_in[0]
    if runs:
        aliases.add(project_state.project_id, "run", runs)
    return {old: new for old, (new, _) in packets.items()}, {old: new for old, (new, _) in runs.items()}


def _match(gone: list[Event], packets: list[Packet]) -> dict[str, str]:
    """The nearest in time between the same agents, or else to the same agent, or else of all."""
    found: dict[str, str] = {}
    for likeness in _LIKENESSES if gone else ():
        alike: dict[Hashable, list[Packet]] = {}
        for packet in sorted(packets, key=lambda each: each.at):
            alike.setdefault(likeness(packet.source, packet.target), []).append(packet)
        for old in gone:
            if candidates := alike.get(likeness(old.details["source"], old.details["target"])):
                at = old.at * 1000
                index = bisect_left(candidates, at, key=lambda each: each.at)
                nearest = min(candidates[max(0, index - 1) : index + 1], key=lambda each: abs(each.at - at))
                found.setdefault(old.packet_id or "", nearest.id)
    return found


def _move_verdicts(project_state: StoredProjectState, successors: dict[str, tuple[str, str]]) -> None:
    project_state.save()
    left = log.find(project_state.project_id, "packet_id", successors)
    verdicts = [each for each in left if each.type == "verification.verdict"]
    project_state.remove(verdicts)
    retraction.forget(project_state, verdicts)
    for old in verdicts:
        packet_id, run_id = successors[old.packet_id or ""]
        content = old.content | {"packetId": packet_id, "runId": run_id}
        event = from_content(content, dump(content), old.id, old.stated_at)
        event.run_id, event.received, event.stamps = run_id, old.received, old.stamps
        event.origin, event.sent_by, event.sender_id = old.origin, old.sent_by, old.sender_id
        record(project_state, event)


def _forget_marks(project_state: StoredProjectState, run_id: str) -> None:
    """An import ends the runs that it makes. That alone does not keep one."""
    if 0 < project_state.run(run_id).events <= 2:
        project_state.save()
        marks = [each for each in project_state.marks_of(run_id) if (each.basis or "").startswith("import-")]
        if len(marks) == project_state.run(run_id).events:
            project_state.remove(marks)
            retraction.forget(project_state, marks)
