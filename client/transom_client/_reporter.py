"""Writing events: what one client adds to the connection that it shares."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ._connection import Connection, connection_for
from ._encoding import Json, copy, encode
from ._outbox import Entry
from ._redaction import Redact, redacted
from ._settings import Settings

_ENDINGS = frozenset({"packet.terminal", "packet.rejected", "escalation.withdrawn"})


@dataclass(slots=True)
class Reporter:
    """Sends events as one actor, in one run, and perhaps on one packet."""

    settings: Settings
    redact: Redact | None
    server_timeout: float
    run_id: str | None = None
    actor: str | None = None
    packet_id: str | None = None

    @property
    def connection(self) -> Connection:
        # Looked up each time, as a forked child has its own.
        return connection_for(self.settings)

    def about(self, run_id: str | None, actor: str | None = None, packet_id: str | None = None) -> Reporter:
        return Reporter(self.settings, self.redact, self.server_timeout, run_id, actor, packet_id)

    def event(self, kind: str, details: Json) -> Json:
        event_id = next(self.connection.event_ids)
        event = {"eventId": event_id, "event": kind, "runId": self.run_id, "timestamp": time.time(), "details": details}
        if self.actor is not None:
            event["actor"] = self.actor
        if self.packet_id is not None:
            event["packetId"] = self.packet_id
        return event

    def emit(self, kind: str, details: Json) -> bytes | None:
        """Queue an event, without waiting or raising. Returns it as it was before redaction, if it could be written."""
        entry = Entry(b"", kind in _ENDINGS)
        outbox = self.connection.outbox
        original = None
        if kind == "packet.created":
            entry.creates = self.packet_id
            entry.needs_checksum = "payload" in details and "checksum" not in details
        try:
            if kind == "packet.terminal":
                # If this ending were lost, its idempotency key could come free although the work was done.
                bare = {"finalStatus": details["finalStatus"], "errorCode": "RESULT_NOT_RECORDED"}
                entry.bare = encode(self.event(kind, bare))
            # A receiver works on the payload, so there a description of an object cannot stand in for it.
            fallback = None if entry.creates else repr
            given = {name: value for name, value in details.items() if value is not None}
            event = self.event(kind, copy(given, fallback) if self.redact else given)
            entry.body = original = encode(event, fallback)
            if self.redact:
                event["details"] = redacted(event["details"], self.redact)
                entry.body = encode(event)
            outbox.put(entry)
        except Exception as error:
            outbox.drop(f"{kind} could not be written: {error!r}", entry)
        return original
