"""Noticing that a failure names a key which its packet's payload lacks."""

import re
from typing import Any

from handoffs.protocol.packets import Packet
from handoffs.queries.packet_details import details_of

_KEY = r"""\\?['"`](\w[\w .-]{0,99})\\?['"`]"""
_COMPLAINTS = re.compile(
    "|".join(
        (
            rf"KeyError(?::\s*|\(){_KEY}",
            rf"missing (?:\d+ )?(?:required )?(?:[a-z-]+ )?(?:key|field|property|argument|variable)s?:? [\[{{]?{_KEY}",
            rf"{_KEY} is (?:a required property|required|missing)",
            r"\n([\w-]{1,100})\s+Field required",
        )
    ),
    re.IGNORECASE,
)


def missing_key(project_id: int, packet: Packet) -> str | None:
    """Only a key that is nowhere in a payload that was recorded whole, at any depth."""
    ending = packet.state.ending
    named = ending and packet.state.status in ("failed", "blocked") and _COMPLAINTS.search(ending.error)
    if not named:
        return None
    key = next(filter(None, named.groups()))
    (detail,) = details_of(project_id, [packet])
    payload = detail.fields.get("payload")
    lacks = detail.has_payload and isinstance(payload, dict) and not _holds([payload, detail.fields.get("inputs")], key)
    return key if lacks else None


def _holds(value: Any, key: str) -> bool:
    if isinstance(value, dict):
        return key in value or _holds(list(value.values()), key)
    return isinstance(value, list) and any(_holds(each, key) for each in value)
