"""The beginnings of events, so that a page which lists many never reads megabytes of any."""

from dataclasses import dataclass

from django.db.models import QuerySet
from django.db.models.functions import Substr
from pydantic_core import from_json

from handoffs.models import EventRow
from handoffs.protocol.json_values import DECODER, Json
from handoffs.store import bodies

_LENGTH = 12_000


@dataclass(frozen=True, slots=True)
class Excerpt:
    seq: int
    type: str
    actor: str | None
    at: int
    origin: str
    sent_by: str
    content: Json
    whole: bool


def excerpts(rows: QuerySet[EventRow], limit: int) -> list[Excerpt]:
    beginnings = rows.annotate(beginning=Substr("body", 1, _LENGTH))
    columns = ("seq", "type", "actor", "at", "origin", "sent_by", "project_id", "beginning")
    found = bodies.with_texts(lambda: beginnings.values_list(*columns)[:limit], _LENGTH)
    return [
        Excerpt(seq, kind, actor, at, origin, sent_by, _read(beginning), len(beginning) < _LENGTH)
        for seq, kind, actor, at, origin, sent_by, _, beginning in found
    ]


def _read(beginning: str) -> Json:
    try:
        content: Json = (
            DECODER.decode(beginning)
            if len(beginning) < _LENGTH
            else from_json(beginning, allow_partial="trailing-strings")
        )
    except ValueError:
        # The reader of unfinished JSON refuses half a surrogate pair, which the log may hold.
        return {}
    return content
