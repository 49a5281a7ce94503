"""Daphne, with bounded memory.

As shipped it reads a whole body before the application sees it, queues frames without end, and buffers all that is
sent to a peer which has stopped reading. Mending that touches Twisted's private fields: all of it is in this file.
"""

import asyncio
import io
import json
import socket
import time
from typing import IO, Any

from daphne import server as daphne  # isort: skip  (installs the reactor, so it comes first)
from daphne.http_protocol import HTTPFactory, WebRequest
from daphne.ws_protocol import WebSocketProtocol
from twisted.internet import reactor

from handoffs.ingest import limits
from handoffs.protocol.refusals import MIB

_CHUNK = 256 * 1024
_HIGH_WATER = 1 * MIB
_STALLED_SECONDS = 30
_SMALL_FRAME = 64 * 1024


class _Request(WebRequest):  # type: ignore[misc]
    """Counts a body as it comes, discards one that is over its limit, and leaves the rest on disk until it is read."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"parsePOSTFormSubmission": False})
        self.received = 0
        self.body: IO[bytes] | None = None

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        is_import = self.channel._path.partition(b"?")[0].rstrip(b"/").endswith(b"/imports")
        self.limit = "import_bytes" if is_import else "request_bytes"
        self.too_large = (length or 0) > getattr(limits(), self.limit)
        if self.too_large and self.requestHeaders.hasHeader(b"expect"):
            self.requestHeaders.removeHeader(b"expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        most = getattr(limits(), self.limit)
        self.too_large |= self.received > most
        if not self.too_large:
            super().handleContentChunk(data)
        elif self.received > 2 * most >= self.received - len(data):
            # Most clients read no reply until they have sent everything, so a little too much is waited out.
            self._refuse()

    def process(self) -> None:
        if self.too_large:
            self._refuse()
            return
        self.body, self.content = self.content, io.BytesIO()
        self.body.seek(0)
        super().process()

    def _refuse(self) -> None:
        refusal = limits().exceeded(self.limit)
        body = json.dumps({"code": refusal.code, "message": refusal.message}).encode()
        head = b"HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\nConnection: close\r\n"
        self.channel.transport.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        self.channel.loseConnection()


class _WebSocket(WebSocketProtocol):  # type: ignore[misc]
    """Stops reading while the application is behind, and skips an oversized message without keeping it."""

    queued = 0
    paused = False
    skipping = False

    def onMessageBegin(self, isBinary: bool) -> None:
        super().onMessageBegin(isBinary)
        self.skipping = False

    def onMessageFrameBegin(self, length: int) -> None:
        super().onMessageFrameBegin(length)
        # Only an agent's socket, which has shown its token by now, has anything long to say.
        most = limits().request_bytes if self.path == b"/ws/v1/events" else _SMALL_FRAME
        if self.message_data_total_length > most:
            self.skipping, self.message_data = True, []

    def onMessageFrameData(self, payload: bytes) -> None:
        if not self.skipping:
            super().onMessageFrameData(payload)

    def onMessage(self, payload: bytes, isBinary: bool) -> None:
        if self.muted:
            return
        self.last_ping = time.time()
        self.application_queue.put_nowait({"type": "websocket.receive", "bytes": payload, "too_large": self.skipping})
        self.queued += len(payload) + 1024
        if self.queued > _HIGH_WATER and not self.paused:
            self.paused = True
            self.transport.pauseProducing()

    def taken(self, message: dict[str, Any]) -> None:
        if message["type"] == "websocket.receive":
            self.queued -= len(message["bytes"]) + 1024
            if self.paused and self.queued <= _HIGH_WATER // 2:
                self.paused = False
                self.transport.resumeProducing()


class _Factory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, address: Any) -> Any:
        channel = super().buildProtocol(address)
        channel.requestFactory = _Request
        return channel


class _Server(daphne.Server):  # type: ignore[misc]
    def create_application(self, protocol: Any, scope: dict[str, Any]) -> asyncio.Queue[dict[str, Any]]:
        queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        protocol.transport.setTcpNoDelay(True) if hasattr(protocol.transport, "setTcpNoDelay") else None

        async def receive() -> dict[str, Any]:
            if isinstance(protocol, _Request) and protocol.body:
                if chunk := protocol.body.read(_CHUNK):
                    await asyncio.sleep(0)
                    return {"type": "http.request", "body": chunk, "more_body": True}
                protocol.body.close()
                protocol.body = None
            message = await queue.get()
            if isinstance(protocol, _WebSocket):
                protocol.taken(message)
            return message

        async def send(message: dict[str, Any]) -> None:
            transport = protocol.transport
            await self.handle_reply(protocol, message)
            if message["type"] == "websocket.send" or message.get("more_body"):
                await _drain(transport)

        running = self.application(scope | {"asgi": {"version": "3.0"}}, receive, send)
        self.connections[protocol]["application_instance"] = asyncio.ensure_future(running)
        return queue

    def kill_all_applications(self) -> Any:
        # Daphne's own fails on a connection that has no application yet.
        self.connections = {key: each for key, each in self.connections.items() if "application_instance" in each}
        return super().kill_all_applications()

    def protocol_disconnected(self, protocol: Any) -> None:
        if protocol in self.connections:
            super().protocol_disconnected(protocol)


async def _drain(transport: Any) -> None:
    """Hold the application back while the peer is behind, and cut off a peer that has stopped reading."""
    least, since = None, time.monotonic()
    while transport and transport.connected:
        unsent = len(transport.dataBuffer) - transport.offset + transport._tempDataLen
        if unsent <= _HIGH_WATER:
            return
        if least is None or unsent < least:
            least, since = unsent, time.monotonic()
        elif time.monotonic() - since > _STALLED_SECONDS:
            transport.abortConnection()
            return
        await asyncio.sleep(0.01)


def serve(application: Any, listener: socket.socket) -> None:
    """Returns after SIGINT or SIGTERM."""

    def listen() -> None:
        server.ws_factory.protocol = _WebSocket
        listener.setblocking(False)
        reactor.adoptStreamPort(listener.fileno(), listener.family, _Factory(server))  # type: ignore[attr-defined]
        listener.close()

    # Daphne insists on an endpoint, and ours is a socket that is bound already.
    server = _Server(
        application,
        ["none"],
        websocket_timeout=-1,
        websocket_max_message_size=0,
        websocket_max_frame_size=0,
        application_close_timeout=70,
        ready_callable=listen,
        server_name="transom",
    )
    server.endpoints = []
    server.run()
