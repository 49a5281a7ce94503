"""An HTTP connection that does not parse the same heartbeat twice.

A process that is waiting sends the very same bytes every time, and Twisted's parser is most of what they would cost.
"""

from typing import Any

from twisted.web.http import HTTPChannel

from dashboard.server.transports import write_at_once

PATH = b"/v1/heartbeat"
SMALL = 64 * 1024
_FIRST_LINE = b"POST " + PATH + b" HTTP/1.1\r\n"
_HEARD = b"HTTP/1.1 204 No Content\r\n\r\n"


class HeartbeatChannel(HTTPChannel):
    factory: Any
    _parsed = b""
    """What Twisted has been given since a heartbeat began."""
    _known = b""
    """The last request, whole, if it was a heartbeat that was heard."""
    _held = b""
    """As much of `_known` as has come again so far."""
    _authorization = _body = b""

    def dataReceived(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        if self._known.startswith(data):
            if len(data) < len(self._known):
                self._held = data
                return
            server = self.factory.server
            if not server.draining and server.hear_heartbeat(self._authorization, self._body):
                self.resetTimeout()  # type: ignore[no-untyped-call]
                write_at_once(self.transport, _HEARD)
                return
        if not self.requests and data.startswith(_FIRST_LINE):
            self._parsed = data
        elif self._parsed:
            self._parsed = self._parsed + data if len(self._parsed) < SMALL else b""
        self._known = b""
        super().dataReceived(data)  # type: ignore[no-untyped-call]

    def remember(self, authorization: bytes, body: bytes) -> None:
        """For the heartbeat that has just been parsed and heard."""
        if self._parsed.partition(b"\r\n\r\n")[2] == body:
            self._known, self._authorization, self._body = self._parsed, authorization, body
        self._parsed = b""
