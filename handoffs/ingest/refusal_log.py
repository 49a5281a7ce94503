"""The latest items that a project refused, kept so that its members learn what a careless sender ignores."""

from collections.abc import Sequence

from handoffs.models import RefusalRow
from handoffs.protocol.events import Event, Sender
from handoffs.protocol.json_values import Json, brief

KEPT = 200
_FROM_ONE_REQUEST = 20


def note_refusals(project_id: int, refused: list[Json], items: Sequence[object], sender: Sender, now: int) -> None:
    rows = []
    for refusal in refused[:_FROM_ONE_REQUEST]:
        item = items[refusal["index"]] if items else None
        subject = " ".join(filter(None, (item.type, item.packet_id))) if isinstance(item, Event) else ""
        said = {"code": refusal["code"], "message": brief(refusal["message"], 500)}
        rows.append(RefusalRow(project_id=project_id, received=now, sent_by=sender.name, subject=subject, **said))
    RefusalRow.objects.bulk_create(rows)
    ours = RefusalRow.objects.filter(project_id=project_id)
    for oldest in ours.order_by("-id").values_list("id", flat=True)[KEPT : KEPT + 1]:
        ours.filter(id__lte=oldest).delete()
