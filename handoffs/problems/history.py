"""Learning from the packets that an installation already had when it was upgraded. None of them is judged."""

from functools import partial

from django.db.models import Q

from handoffs.models import PACKET, Learning, PacketRow
from handoffs.protocol.learning import can_teach, learn
from handoffs.protocol.routes import route_of
from handoffs.store import log, routes
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

_BATCH = 50


def learn_from_history(now: int) -> bool:
    """The repeating job: one batch for each project, the newest packets first. Returns whether there may be more."""
    project_ids = list(Learning.objects.filter(enabled=True, unread__gt=0).values_list("project_id", flat=True))
    for project_id in project_ids:
        write(project_id, partial(_learn_batch, project_id), [])
    return bool(project_ids)


def _learn_batch(project_id: int, project_state: StoredProjectState) -> None:
    progress = Learning.objects.get(project_id=project_id)
    rows = PacketRow.objects.filter(project_id=project_id, received__isnull=False)
    if progress.last_received is not None:
        rows = rows.filter(received__lte=progress.last_received)
        rows = rows.filter(Q(received__lt=progress.last_received) | Q(pk__lt=progress.last_row))
    batch = list(
        rows.order_by("-received", "-pk").values_list("received", "pk", "state")[: min(_BATCH, progress.unread)]
    )
    packets = {each.terms.seq: each for each in (PACKET.decode(row[2]) for row in batch) if each.terms}
    teaching = {seq: each for seq, each in packets.items() if can_teach(each)}
    taught = {}
    for created in reversed(log.find(project_id, "seq", teaching)):
        key = route_of(teaching[created.seq])
        taught[key] = project_state.route(key)
        learn(taught[key], teaching[created.seq], created, older=True)
    routes.save(project_id, taught, some_are_new=True)
    progress.unread = progress.unread - len(batch) if batch else 0
    if batch:
        progress.last_received, progress.last_row = batch[-1][:2]
    progress.save(update_fields=["unread", "last_received", "last_row"])
