"""Escalations as the API shows them: a question that names no packet is given the traced one that it belongs to."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, QuerySet

from handoffs.actions import escalations
from handoffs.models import PacketRow, Project, RunRow
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import Json
from handoffs.queries.snapshots import Snapshot, snapshot


class EscalationViews:
    """For one reply. It reads each run once, and only if that run has traced packets."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._runs: dict[str, Snapshot | None] = {}

    def of(self, escalation: Escalation) -> Json:
        return self.with_packet(escalations.views(self._project.pk, [escalation])[0])

    def of_all(self, many: Collection[Escalation]) -> list[Json]:
        views = escalations.views(self._project.pk, many)
        if unplaced := {each["runId"] for each in views if each["packetId"] is None} - self._runs.keys():
            runs = RunRow.objects.filter(project=self._project, run_id__in=unplaced)
            traced = runs.filter(Exists(self._traced_packets(OuterRef("run_id")))).values_list("run_id", flat=True)
            self._runs |= dict.fromkeys(unplaced - set(traced))
        return list(map(self.with_packet, views))

    def with_packet(self, view: Json) -> Json:
        run = self._traced_run(view["runId"]) if view["packetId"] is None and view["askedBy"] else None
        placed = run.escalations.get(view["escalationId"]) if run else None
        return view | {"packetId": placed.packet_id} if placed else view

    def _traced_run(self, run_id: str) -> Snapshot | None:
        if run_id not in self._runs:
            traced = self._traced_packets(run_id)
            self._runs[run_id] = snapshot(self._project, run_id) if traced.exists() else None
        return self._runs[run_id]

    def _traced_packets(self, run_id: str | OuterRef) -> QuerySet[PacketRow]:
        return PacketRow.objects.filter(project=self._project, run_id=run_id, state__contains='"basis":"')
