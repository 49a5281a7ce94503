"""Spans that cannot be stored as they came: those that are too large, and copies that lost something on the way."""

from django.conf import settings
from msgspec import structs

from handoffs.formats.otlp.decode import cutting
from handoffs.formats.records import Record
from handoffs.formats.registry import Item
from handoffs.ingest.submit import limits
from handoffs.protocol.redaction import Redaction
from handoffs.store.records import StoredRecords
from handoffs.store.splitting import Prepared

_MILLISECOND = 1_000_000


def fitted(project_id: int, items: list[Item], are_copies: bool = False) -> list[Item]:
    """`are_copies` says that another tool saved them, which may have rounded their times and dropped their scope.

    Such a span, or one that was cut, is a duplicate of the span that has its id and its times.
    """
    most = limits().item_bytes
    fit = [_fit(each, most) if isinstance(each, Record) else each for each in items]
    inexact = {
        new.key
        for old, new in zip(items, fit, strict=True)
        if isinstance(new, Record) and (are_copies or new is not old)
    }
    known = {each.key: each for each in StoredRecords(project_id).find("key", inexact)} if inexact else {}
    for index, each in enumerate(fit):
        if isinstance(each, Record) and each.key in inexact:
            earlier = known.setdefault(each.key, each)
            if all(abs(earlier.body[side] - each.body[side]) <= _MILLISECOND for side in ("start", "end")):
                fit[index] = earlier
    return fit


def _fit(record: Record, most: int) -> Item:
    # The text that is stored has escapes, so it is never the shorter.
    is_short = isinstance(record.prepared, Prepared) and record.prepared.size <= most
    if is_short or cutting.size(record.body) <= most:
        return record
    # Redaction comes first, as it cannot find a key in JSON that was cut short.
    body = cutting.cut(Redaction(settings.TRANSOM_REDACT_KEYS).of_record(record.body), most)
    return limits().exceeded("item_bytes") if body is None else structs.replace(record, body=body)
