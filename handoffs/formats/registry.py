"""Telling items apart by their shape: one of Transom's own events, or a packet in a dialect of AHP."""

from typing import Any

from handoffs.formats import ahp, mailman, orca
from handoffs.formats.records import Infer, Record
from handoffs.protocol.events import Event, check_limits, read_event
from handoffs.protocol.refusals import Limits, Refused

Item = Event | Record | Refused

ADAPTERS: dict[str, Infer] = {mailman.FORMAT: mailman.infer, orca.FORMAT: orca.infer}


def read_item(item: Any, limits: Limits) -> Item:
    if isinstance(item, Refused):
        return item
    try:
        if isinstance(item, dict) and mailman.recognises(item):
            check_limits(item, limits)
            return mailman.read(item)
        if isinstance(item, dict) and orca.recognises(item):
            check_limits(item, limits)
            return orca.read(item)
        if isinstance(item, dict) and ahp.recognises(item):
            return ahp.read(item, limits)
        return read_event(item, limits)
    except Refused as refusal:
        # Not the exception itself, whose traceback would keep all that was parsed.
        return Refused(refusal.code, refusal.message)
