"""Reading the span, packet or line that an event was inferred from."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import missing, reply
from dashboard.links import decoded
from handoffs.store.records import find_record

router = Router(tags=["Imports"])


class Original(Schema):
    key: str
    format: str
    body: dict[str, Any]


@router.get("/records/{path:key}", response={**replies.errors(404), 200: Original})
def read_record(request: HttpRequest, key: str) -> HttpResponse:
    """The key is the `record` of an inferred event."""
    key = decoded(key)
    if record := find_record(caller(request).project_id, key):
        return reply({"key": record.key, "format": record.format, "body": record.body})
    raise missing("record", key)
