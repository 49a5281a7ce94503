"""Daphne's WebSocket, with bounded memory, and cheap to keep open."""

import contextlib
import tempfile
import time
from typing import IO, Any

from daphne.ws_protocol import WebSocketProtocol

from dashboard.server import body_limits
from dashboard.server.transports import HIGH_WATER, unsent_bytes, written_at_once
from handoffs import arrivals
from handoffs.ingest.submit import limits
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable

_AGENTS = b"/ws/v1/events"
_PAGE_FRAME = 64 * 1024
_KEPT_IN_MEMORY = 100_000
_QUIET_SECONDS, _PONG_SECONDS = 21, 30
"""Most clients ping every 20 seconds, and then need no ping of ours."""
_PING = b"\x89\x00"


class BoundedSocket(WebSocketProtocol):  # type: ignore[misc]
    """Keeps a long message on disk until its turn, skips one that is too long, and pauses for the application."""

    queued = 0
    paused = False
    listening = False
    """The application has dealt with every message, and waits for the next."""
    _body: IO[bytes] | None = None
    _refusal: Refused | Unavailable | None = None
    _heard_at = _pinged_at = 0.0

    @property
    def _credential(self) -> bytes:
        return str(self.http_headers.get("authorization", "")).encode(errors="replace")

    def dataReceived(self, data: bytes) -> None:
        self._heard_at = time.time()
        # Autobahn's own first formats a line for a log that nobody reads.
        self._dataReceived(data)

    def serverSend(self, content: str | bytes, binary: bool = False) -> None:
        with written_at_once(self.transport):
            super().serverSend(content, binary)

    def onMessageFrameBegin(self, length: int) -> None:
        super().onMessageFrameBegin(length)
        # Only an agent's socket, which has shown its token by now, has anything long to say.
        if self.message_data_total_length > (limits().request_bytes if self.path == _AGENTS else _PAGE_FRAME):
            self._skip(limits().exceeded("request_bytes"))

    def onMessageFrameData(self, payload: bytes) -> None:
        if self._refusal:
            return
        try:
            self._body = self._body or tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
            self._body.write(payload)
            self._body.flush()
        except OSError:
            self._skip(Unavailable(503, "unavailable", "The server has no room for this frame just now."))

    def onMessageEnd(self) -> None:
        body, refusal, self._body, self._refusal = self._body, self._refusal, None, None
        if self.failedByMe or self.muted or self.server.draining:
            return
        size = body.tell() if body else 0
        message: dict[str, Any] = {"type": "websocket.receive", "body": body, "size": size, "refusal": refusal}
        if self.path == _AGENTS:
            # The application ends it once the frame is stored or refused.
            message["arrival"] = arrivals.begin(self._credential)
        self.application_queue.put_nowait(message)
        self.queued += size + 1024
        if self.queued > HIGH_WATER and not self.paused:
            self.paused = True
            self.transport.pauseProducing()

    def onClose(self, wasClean: bool, code: int | None, reason: str | None) -> None:
        self._skip(self._refusal)
        super().onClose(wasClean, code, reason)

    def _skip(self, refusal: Refused | Unavailable | None) -> None:
        body, self._body, self._refusal = self._body, None, refusal
        if body:
            with contextlib.suppress(OSError):
                body.close()

    async def taken(self, message: dict[str, Any], turn: contextlib.AsyncExitStack) -> dict[str, Any]:
        """A queued message as the application wants it. A long one first waits for its turn among all bodies."""
        if message["type"] != "websocket.receive":
            return message
        body, size, message["bytes"] = message.pop("body"), message.pop("size"), b""
        try:
            if size >= body_limits.SMALL_FRAME:
                await turn.enter_async_context(body_limits.turn(self._credential, size, patience=None))
            if body:
                with body:
                    body.seek(0)
                    message["bytes"] = body.read()
        except BaseException:
            if arrival := message.get("arrival"):
                arrival.end()
            raise
        self.queued -= size + 1024
        if self.paused and self.queued <= HIGH_WATER // 2:
            self.paused = False
            self.transport.resumeProducing()
        return message

    def onPing(self, payload: bytes) -> None:
        # Pongs do not pass through the application, so nothing else holds them back for a peer that does not read.
        if self.state == self.STATE_OPEN and unsent_bytes(self.transport) <= HIGH_WATER:
            with written_at_once(self.transport):
                self.transport.write(bytes([0x8A, len(payload)]) + payload)

    def check_life(self, now: float) -> None:
        """Ping a quiet peer, and cut off one that does not answer. Autobahn would set a timer for each ping."""
        if self.state != self.STATE_OPEN:
            self.check_timeouts()
        elif self.paused:
            self._heard_at = now
        elif self._pinged_at > self._heard_at:
            if now - self._pinged_at > _PONG_SECONDS:
                self.dropConnection(abort=True)
        elif now - self._heard_at > _QUIET_SECONDS:
            self._pinged_at = now
            with written_at_once(self.transport):
                self.transport.write(_PING)
