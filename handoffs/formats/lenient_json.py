"""Reading other systems' JSON, in which any field may be missing or of another type, and writing events from it."""

from typing import Any

from handoffs.protocol import timestamps
from handoffs.protocol.fields import MAX_NAME, read_name
from handoffs.protocol.json_values import Json, brief, fingerprint
from handoffs.protocol.refusals import Refused

LONGEST_TEXT = 100_000
"""Of a message or a result. The record keeps all of it."""


def fields(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text(value: Any, length: int = 2000) -> str | None:
    return None if value in (None, "") else brief(value, length)


def name(*candidates: Any) -> str | None:
    """The first of these that can name an agent or be an id."""
    for each in candidates:
        if type(each) in (str, int) and (found := brief(str(each).strip(), MAX_NAME)) not in ("", ".", ".."):
            return found
    return None


def moment(*candidates: Any) -> int | None:
    for each in candidates:
        try:
            return timestamps.parse(each)
        except ValueError:
            continue
    return None


def names(item: Json, subject: str, needed: tuple[str, ...], optional: tuple[str, ...]) -> Json:
    """These fields of a record, as ids. Raises Refused for one that is missing or cannot be an id."""
    found = {}
    for field in (*needed, *optional):
        try:
            if field in needed or item.get(field) is not None:
                found[field] = read_name(item.get(field))
        except ValueError as error:
            raise Refused("invalid_event", f"{subject}'s {field} {error}") from None
    return found


def event(kind: str, packet: str | None, actor: str | None, /, **details: Any) -> Json:
    return {"event": kind, "packetId": packet, "actor": actor, "details": _present(details)}


def told(basis: str, record: str, events: list[Json], **envelope: Any) -> list[Json]:
    """The events of a basis, with ids that are the same each time, and the key of the record that they came from."""
    common = _present(envelope) | {"record": record}
    return [common | each | {"eventId": fingerprint([basis, index])} for index, each in enumerate(events)]


def _present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}
