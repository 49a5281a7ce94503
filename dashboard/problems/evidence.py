"""All that a problem's page and its Markdown say."""

from dataclasses import dataclass
from functools import cached_property

from dashboard.display.json_preview import Preview, preview
from dashboard.postmortems.models import PostMortem
from handoffs.models import PacketRow, Project, RunRow
from handoffs.problems.models import Occurrence, Problem
from handoffs.problems.queries import ReleaseRate, rates_by_release
from handoffs.protocol.deadlines import work_time
from handoffs.protocol.packets import Finding, Packet
from handoffs.protocol.payload_shapes import ROOT, locate
from handoffs.protocol.routes import route_key
from handoffs.queries.packet_details import details_of
from handoffs.queries.snapshots import Snapshot, snapshot, snapshot_of_packet
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms
from rooms.models import Runbook
from rooms.runbooks import runbooks_for

_LATEST_RUNS = 10
_MOST_RELEASES = 12
_SEARCHED_PACKETS = 5_000
_TRIED_PACKETS = 20


@dataclass(frozen=True)
class Example:
    packet: Packet
    run: Snapshot
    payload: Preview | None
    output: Preview | None
    findings: list[Finding]
    took: int | None


class Evidence:
    def __init__(self, project: Project, problem: Problem) -> None:
        self.project, self.problem = project, problem

    @cached_property
    def releases(self) -> list[ReleaseRate]:
        """The latest, and always the one in which it began."""
        rates = rates_by_release(self.problem)
        older, latest = rates[:-_MOST_RELEASES], rates[-_MOST_RELEASES:]
        return [each for each in older if each.release == self.problem.first_release] + latest

    @property
    def names_releases(self) -> bool:
        return any(each.release for each in self.releases)

    @cached_property
    def latest(self) -> list[tuple[Occurrence, RunRow]]:
        """One packet from each of the latest runs."""
        newest: dict[str, Occurrence] = {}
        for each in self.problem.occurrences.order_by("-at", "-id")[: _LATEST_RUNS * 20]:
            if len(newest) < _LATEST_RUNS:
                newest.setdefault(each.run_id, each)
        rows = {row.run_id: row for row in RunRow.objects.filter(project=self.project, run_id__in=newest)}
        return [(each, rows[run_id]) for run_id, each in newest.items() if run_id in rows]

    @cached_property
    def broken(self) -> Example | None:
        """The latest packet that broke something, or else the latest."""
        for each, _ in sorted(self.latest, key=lambda pair: not pair[0].broke):
            if run := snapshot_of_packet(self.project, each.packet_id):
                return self._example(run, each.packet_id)
        return None

    @cached_property
    def consequence(self) -> tuple[Packet, Finding] | None:
        """What failed further down, if the sender is blamed for it."""
        lineage = self.broken.run.lineage if self.broken else None
        if lineage and lineage.first_break and self.broken and lineage.first_break.packet.id == self.broken.packet.id:
            for key, packet in lineage.packets.items():
                failures = [each for each in lineage.findings[key] if each.side == "task" and each.severity == "error"]
                if key in lineage.misled and failures:
                    return packet, failures[0]
        return None

    @cached_property
    def good(self) -> Example | None:
        """The latest sound handoff on the route, looked for before the latest bad one and then before the first."""
        for occurrence in (self.problem.occurrences.order_by(order).first() for order in ("-at", "at")):
            ours = PacketRow.objects.filter(project=self.project)
            bad = ours.filter(packet_id=occurrence.packet_id).first() if occurrence else None
            if bad and bad.received and (found := self._sound(bad.received)):
                return found
        return self._sound(2**63 - 1)

    @cached_property
    def runbooks(self) -> list[Runbook]:
        if self.broken is None:
            return []
        packet = self.broken.packet
        is_senders = any(each.code == self.problem.code and each.side == "handoff" for each in self.broken.findings)
        blamed = packet.source if is_senders and self.problem.code != "unacknowledged" else packet.target
        room = assign_rooms(self.broken.run, placements(self.project.pk)).get(blamed or "")
        return runbooks_for(self.project.pk, room, [each for each in (packet.source, packet.target) if each])

    @cached_property
    def post_mortems(self) -> list[PostMortem]:
        written = PostMortem.objects.filter(project=self.project)
        runs = self.problem.occurrences.filter(run_id__in=written.values("run_id")).values("run_id")
        return list(written.filter(run_id__in=runs).order_by("-started_at")[:_LATEST_RUNS])

    def _sound(self, until: int) -> Example | None:
        rows = PacketRow.objects.filter(project=self.project, received__lte=until).order_by("-received", "-pk")
        columns = rows.values_list("packet_id", "run_id", "source", "target", "status", "faulty")[:_SEARCHED_PACKETS]
        candidates = {
            packet_id: run_id
            for packet_id, run_id, source, target, status, faulty in columns
            if status == "completed" and not faulty and route_key(source or "", target or "") == self.problem.route
        }
        troubled = self.problem.occurrences.filter(run_id__in=list(set(candidates.values())))
        bad = set(troubled.values_list("packet_id", flat=True))
        for packet_id in [each for each in candidates if each not in bad][:_TRIED_PACKETS]:
            run = snapshot(self.project, candidates[packet_id])
            if run and (packet := run.packets.get(packet_id)) and not packet.changes:
                found = run.lineage.findings[packet_id]
                if not any(each.severity == "error" or each.code == self.problem.code for each in found):
                    return self._example(run, packet_id)
        return None

    def _example(self, run: Snapshot, packet_id: str) -> Example:
        packet, findings = run.packets[packet_id], run.lineage.findings[packet_id]
        (detail,) = details_of(self.project.pk, [packet])
        payload, output = detail.fields.get("payload"), (detail.result or {}).get("output")
        paths = {each.path for each in findings if each.path} | ({self.problem.path or ""} if not findings else set())
        return Example(
            packet,
            run,
            None if payload is None else preview(payload, ROOT, {locate(payload, each) for each in paths}),
            None if output is None else preview(output, "output", paths),
            [each for each in findings if each.severity == "error" or each.code == self.problem.code][:5],
            work_time(packet, packet.state),
        )
