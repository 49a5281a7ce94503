"""Deleting whole runs. A run goes in one transaction, so what is left is always what the log implies."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.dispatch import Signal

from handoffs import wakeups
from handoffs.models import PACKET, ClaimRow, EscalationRow, PacketRow, PresenceRow, RunRow
from handoffs.protocol.events import OURS
from handoffs.store import log, records, sql

DELETED = f"{OURS}deleted:"
"""Put before the id of a deleted packet that goes on holding its idempotency key. No sender can use such an id."""

deleting = Signal()
"""Sent with `project_id` and `run_ids` inside the transaction, for those who keep something about a run."""


def delete_runs(project_id: int, run_ids: Collection[str]) -> None:
    """The caller holds the project's lock, and has checked under it that these may go."""
    ours = {"project_id": project_id, "run_id__in": run_ids}
    deleting.send(RunRow, project_id=project_id, run_ids=run_ids)
    _retire_claims(project_id, run_ids)
    records.forget_runs(project_id, run_ids)
    log.delete(project_id, "run_id", run_ids)
    for table in (PacketRow, EscalationRow, PresenceRow, RunRow):
        table.objects.filter(**ours).delete()
    topics = [wakeups.project_topic(project_id), wakeups.inbox_topic(project_id)]
    topics += [wakeups.run_topic(project_id, each) for each in run_ids]
    transaction.on_commit(lambda: wakeups.announce(topics))


def _retire_claims(project_id: int, run_ids: Collection[str]) -> None:
    """Resources are let go. A key is kept, as the payment that it guards was made whether or not we remember how."""
    packets = PacketRow.objects.filter(project_id=project_id, run_id__in=run_ids)
    claims = ClaimRow.objects.filter(project_id=project_id, packet_id__in=packets.values("packet_id"))
    holders = ClaimRow.objects.filter(project_id=project_id, packet_id=OuterRef("packet_id"))
    kept = []
    for packet in map(PACKET.decode, packets.filter(Exists(holders)).values_list("state", flat=True).iterator()):
        if packet.terms and packet.terms.key in packet.claims_held():
            kept.append((project_id, DELETED + packet.id, packet.terms.key, packet.terms.seq))
    claims.delete()
    sql.upsert(ClaimRow, "packet_id, claim", "seq", kept)
