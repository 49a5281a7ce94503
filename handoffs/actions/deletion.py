"""Deleting whole runs. A run leaves every list and page in one transaction, and a large one's rows follow in more.

Until they are all gone the run takes no events, so nothing is ever derived from a part of its log.
"""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.dispatch import Signal

from handoffs import wakeups
from handoffs.formats import otlp
from handoffs.models import PACKET, ClaimRow, Deletion, EscalationRow, PacketRow, PresenceRow, Project, RunRow
from handoffs.protocol.events import OURS
from handoffs.store import removal, sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write_alone

DELETED = f"{OURS}deleted:"
"""Put before the id of a deleted packet that goes on holding its idempotency key. No sender can use such an id."""

deleting = Signal()
"""Sent with `project_id` and `run_ids` inside the transaction, for those who keep something about a run."""


def delete_runs(project_id: int, run_ids: Collection[str]) -> None:
    """The caller holds the project's lock, has checked under it that these may go, and then calls `remove_rest`."""
    ours = {"project_id": project_id, "run_id__in": run_ids}
    deleting.send(RunRow, project_id=project_id, run_ids=run_ids)
    _retire_claims(project_id, run_ids)
    for table in (EscalationRow, PresenceRow, RunRow):
        table.objects.filter(**ours).delete()
    groups = removal.groups_of(project_id, run_ids)
    if removal.step(Deletion(project_id=project_id, run_ids=list(run_ids), groups=groups)):
        PacketRow.objects.filter(**ours, due__isnull=False).update(due=None)
    topics = [wakeups.project_topic(project_id), wakeups.inbox_topic(project_id)]
    topics += [wakeups.run_topic(project_id, each) for each in run_ids]
    transaction.on_commit(lambda: wakeups.announce(topics))


def delete_strays(project_id: int, before: int, most: int) -> int:
    """Old traces that are in no run. Returns how many."""
    last_seq = Project.objects.get(pk=project_id).last_seq
    strays = removal.find_strays(project_id, before, most)

    def delete(project_state: StoredProjectState) -> None:
        since = RunRow.objects.filter(project_id=project_id, opened__gt=last_seq).values_list("run_id", flat=True)
        removal.step(Deletion(project_id=project_id, groups=sorted(set(strays).difference(map(otlp.group_of, since)))))

    if strays:
        write_alone(project_id, delete)
    return len(strays)


def remove_rest(project_id: int) -> None:
    while write_alone(project_id, lambda _: remove_some(project_id)):
        pass


def remove_some(project_id: int) -> bool:
    """The caller holds the project's lock. Returns whether there may be more."""
    deletion = Deletion.objects.filter(project_id=project_id).order_by("id").first()
    if deletion:
        removal.step(deletion)
    return deletion is not None


def finish_deletions(now: int) -> bool:
    """The repeating job, for those that a server left when it stopped."""
    for project_id in set(Deletion.objects.values_list("project_id", flat=True)):
        remove_rest(project_id)
    return False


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
