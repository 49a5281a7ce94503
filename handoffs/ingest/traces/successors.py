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


class Candidates:
    """A trace's packets, sorted once so that each that is gone finds its successor quickly."""

    def __init__(self, packets: list[Packet]) -> None:
        self._alike: list[dict[Hashable, list[Packet]]] = [{} for _ in _LIKENESSES]
        for packet in sorted(packets, key=lambda each: each.at):
            for alike, likeness in zip(self._alike, _LIKENESSES, strict=True):
                alike.setdefault(likeness(packet.source, packet.target), []).append(packet)

    def successor(self, created: Event) -> str | None:
        """The nearest in time between the same agents, or else to the same agent, or else of all."""
        at = created.at * 1000
        for alike, likeness in zip(self._alike, _LIKENESSES, strict=True):
            if found := alike.get(likeness(created.details["source"], created.details["target"])):
                index = bisect_left(found, at, key=lambda each: each.at)
                return min(found[max(0, index - 1) : index + 1], key=lambda each: abs(each.at - at)).id
        return None


def replace_packets(project_state: StoredProjectState, gone: list[tuple[Event, Candidates]]) -> dict[str, str]:
    """Takes the `packet.created` of each packet that is gone, and returns their successors."""
    found = {old.packet_id: new for old, among in gone if old.packet_id and (new := among.successor(old))}
    project_state.load_packets(found.values())
    packets = {old: (new, packet.run_id) for old, new in found.items() if (packet := project_state.packet(new))}
    if packets:
        _move_verdicts(project_state, packets)
        aliases.add(project_state.project_id, "packet", packets)
    return {old: new for old, (new, _) in packets.items()}


def replace_runs(project_state: StoredProjectState, plans: list[Plan]) -> dict[str, str]:
    """Returns the successors of the runs that are gone."""
    runs: dict[str, tuple[str, str]] = {}
    for plan in plans:
        now_in = list(plan.inference.runs) if plan.inference else []
        for run_id in {each.run for each in plan.removed}.difference(now_in) if now_in else ():
            _forget_marks(project_state, run_id)
            if not project_state.run(run_id).events:
                runs[run_id] = now_in[0], now_in[0]
    if runs:
        aliases.add(project_state.project_id, "run", runs)
    return {old: new for old, (new, _) in runs.items()}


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
