"""Daphne's WebSocket, with bounded memory, and cheap to keep open."""

import contextlib
import tempfile
import time
from itertools import cycle, takewhile
from operator import xor
from typing import IO, Any

from daphne.ws_protocol import WebSocketProtocol

from dashboard.server import body_limits
from dashboard.server.transports import HIGH_WATER, unsent_bytes, write_at_once, written_at_once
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
_PONG, _MASKED, _LONGEST_PING = 0x8A, 0x80, 125

_heard_at: dict["BoundedSocket", float] = {}
"""The longest quiet come first."""


class BoundedSocket(WebSocketProtocol):  # type: ignore[misc]
    """Keeps a long message on disk until its turn, skips one that is too long, and pauses for the application."""

    queued = 0
    paused = False
    listening = False
    """The application has dealt with every message, and waits for the next."""
    _body: IO[bytes] | None = None
    _refusal: Refused | Unavailable | None = None
    _pinged_at = 0.0

    @property
    def _credential(self) -> bytes:
        return str(self.http_headers.get("authorization", "")).encode(errors="replace")

    def dataReceived(self, data: bytes) -> None:
        self._note_heard(time.monotonic())
        if not _is_one_ping_or_pong(data) or self.state != self.STATE_OPEN or self.data or self.current_frame:
            # Autobahn's own first formats a line for a log that nobody reads.
            self._dataReceived(data)
        elif data[0] == _PING[0]:
            # A socket that waits hears nothing else, and Autobahn's parser would be most of what it costs.
            self.onPing(bytes(map(xor, data[6:], cycle(data[2:6]))))

    def connectionLost(self, reason: Any) -> None:
        _heard_at.pop(self, None)
        super().connectionLost(reason)

    def _note_heard(self, now: float) -> None:
        _heard_at.pop(self, None)
        _heard_at[self] = now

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
            write_at_once(self.transport, bytes([_PONG, len(payload)]) + payload)

    def _check_life(self, now: float) -> None:
        if self.state != self.STATE_OPEN:
            self.check_timeouts()
        elif self.paused:
            self._note_heard(now)
        elif self._pinged_at > _heard_at[self]:
            if now - self._pinged_at > _PONG_SECONDS:
                self.dropConnection(abort=True)
        else:
            self._pinged_at = now
            write_at_once(self.transport, _PING)


def check_quiet_sockets(now: float) -> None:
    """Ping a quiet peer, and cut off one that does not answer. Autobahn would set a timer for each ping."""
    for each, _ in list(takewhile(lambda heard: now - heard[1] > _QUIET_SECONDS, _heard_at.items())):
        each._check_life(now)


def _is_one_ping_or_pong(data: bytes) -> bool:
    """Such a frame is its kind, its length, four bytes of mask and its payload."""
    length = len(data) - 6
    return 0 <= length <= _LONGEST_PING and data[0] in (_PING[0], _PONG) and data[1] == _MASKED | length
