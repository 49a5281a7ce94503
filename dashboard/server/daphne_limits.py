"""Daphne, with bounded memory.

As shipped it reads a whole body before the application sees it, queues frames without end, and buffers all that is
sent to a peer which has stopped reading. Mending that touches Twisted's private fields, here, in `bounded_socket`,
in `poll_channel` and in `transports`.
"""

import asyncio
import contextlib
import contextvars
import io
import socket
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import IO, Any

from daphne import server as daphne  # isort: skip  (installs the reactor, so it comes first)
from daphne.http_protocol import HTTPFactory, WebRequest
from twisted.internet import defer
from twisted.internet import reactor as installed_reactor
from twisted.web.http import _GenericHTTPChannelProtocol

from dashboard.server import body_limits, deadline_requests, memory, open_files, poll_channel
from dashboard.server.bounded_socket import BoundedSocket, check_quiet_sockets
from dashboard.server.direct_replies import SERVER_NAME, last_reply
from dashboard.server.heartbeat_channel import PATH, SMALL, HeartbeatChannel
from dashboard.server.transports import HIGH_WATER, unsent_bytes, written_at_once
from handoffs.formats.otlp.decode import request as otlp
from handoffs.ingest.submit import limits
from handoffs.store.writer import Unavailable, shutting_down, writer

reactor: Any = installed_reactor

_CHUNK = 256 * 1024
_STALLED_SECONDS = 30
_DRAIN_SECONDS = 20
_MOST_INFLATION = 1000
_RESTARTING = 1012
_CHECK_SECONDS = 3
_VISITS_A_SECOND = 2_000


class _Request(WebRequest):  # type: ignore[misc]
    """Counts a body as it comes, discards one that is over its limit, and leaves the rest on disk until it is read."""

    content: IO[bytes]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"parsePOSTFormSubmission": False})
        self.received = 0
        self.is_otlp = False
        self.body: IO[bytes] | None = None
        self.refusal: Unavailable | None = None

    def gotLength(self, length: int | None) -> None:
        path = self.channel._path.partition(b"?")[0].rstrip(b"/")
        self.limit = "import_bytes" if path.endswith((b"/imports", b"/import")) else "request_bytes"
        self.is_otlp = path.endswith(b"/v1/traces")
        self.limits = limits().for_traces() if self.is_otlp else limits()
        self._check_size(length or 0)
        try:
            super().gotLength(length)
        except OSError:
            self._out_of_room()
        if self.refusal and self.requestHeaders.hasHeader(b"expect"):
            self.requestHeaders.removeHeader(b"expect")
            self.refuse(self.refusal)

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        self._check_size(self.received)
        if self.refusal is None:
            try:
                super().handleContentChunk(data)
                self.content.flush()
            except OSError:
                self._out_of_room()
        elif self.received > 2 * getattr(self.limits, self.limit):
            # Most clients read no reply until they have sent everything, so a little too much is waited out.
            self.refuse(self.refusal)

    def process(self) -> None:
        if refusal := self.refusal or (self.server.draining and shutting_down()):
            self.refuse(refusal)
            return
        if self._would_wait() and (refusal := open_files.refusal(self.transport.fileno())):
            self.refuse(refusal)
            return
        if self._heard_as_heartbeat():
            self.setResponseCode(HTTPStatus.NO_CONTENT)
            with written_at_once(self.transport):
                self.write(b"")
            self.finish()
            return
        self.body, self.content = self.content, io.BytesIO()
        self.body.seek(0)
        super().process()

    def _would_wait(self) -> bool:
        return b"wait" in self.args or self.path in (b"/ws/v1/events", b"/api/v1/hooks/claude-code")

    def _heard_as_heartbeat(self) -> bool:
        """Every watched process sends these, and a task and Django would cost many times what hearing one does."""
        if self.path != PATH or self.method != b"POST" or self.received > SMALL:
            return False
        self.content.seek(0)
        authorization, body = self.getHeader(b"authorization") or b"", self.content.read()
        heard: bool = self.server.hear_heartbeat(authorization, body)
        # A sender that expects "100 Continue" would wait for it while its head was held back.
        if heard and isinstance(self.channel, HeartbeatChannel) and not self.getHeader(b"expect"):
            self.channel.remember(authorization, body)
        return heard

    def turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        if self.path.endswith(b"/decision"):
            # An admin's token may both flood and decide. A decision waits only if it is itself large.
            return body_limits.turn(None, self.received)
        size = self.received * (_MOST_INFLATION if self.getHeader(b"content-encoding") else 1)
        # An import is read a little at a time, however large it is.
        return body_limits.turn(self.getHeader(b"authorization"), 0 if self.limit == "import_bytes" else size)

    def noted(self) -> contextlib.AbstractContextManager[None]:
        return deadline_requests.noted(self.method, self.path, self.getHeader(b"authorization"))

    def refuse(self, refusal: Unavailable) -> None:
        if self.channel and not self.channel.transport.disconnecting:
            content = None
            if self.is_otlp:
                sent_as = (self.getHeader(b"content-type") or b"").decode("latin-1").partition(";")[0].strip().lower()
                content = otlp.failure(sent_as, refusal.status, refusal.message)
            self.channel.transport.write(last_reply(refusal, content))
            self.channel.loseConnection()

    def handle_exception(self, exception: Exception) -> None:
        """Daphne would start a second reply, fail, and leave the reader of a broken download waiting for ever."""
        if not self._response_started:
            super().handle_exception(exception)
        elif self.channel:
            self.channel.transport.abortConnection()

    def _check_size(self, size: int) -> None:
        if size > getattr(self.limits, self.limit) and not (self.refusal and self.refusal.status == 413):
            exceeded = self.limits.exceeded(self.limit)
            self.refusal = Unavailable(413, exceeded.code, exceeded.message, retry_after=0)

    def _out_of_room(self) -> None:
        self.refusal = self.refusal or Unavailable(503, "unavailable", "The server has no room for this body just now.")
        with contextlib.suppress(OSError, AttributeError):
            self.content.close()
        self.content = io.BytesIO()


class _Channel(HeartbeatChannel, poll_channel.PollChannel):
    pass


class _Factory(HTTPFactory):  # type: ignore[misc]
    def protocol(self) -> Any:
        return _GenericHTTPChannelProtocol(_Channel())  # type: ignore[no-untyped-call]

    def buildProtocol(self, address: Any) -> Any:
        channel = super().buildProtocol(address)
        channel.requestFactory = _Request
        return channel


class _Server(daphne.Server):  # type: ignore[misc]
    draining = False
    port: Any = None
    _may_visit = 0
    hear_heartbeat: Callable[[bytes, bytes], bool]

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> asyncio.Queue[dict[str, Any]]:
        queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        turn = contextlib.AsyncExitStack()
        protocol.transport.setTcpNoDelay(True) if hasattr(protocol.transport, "setTcpNoDelay") else None

        async def receive() -> dict[str, Any]:
            if isinstance(protocol, _Request) and protocol.body:
                if chunk := protocol.body.read(_CHUNK):
                    await asyncio.sleep(0)
                    return {"type": "http.request", "body": chunk, "more_body": True}
                protocol.body.close()
                protocol.body = None
            if not isinstance(protocol, BoundedSocket):
                return await queue.get()
            # The application asks for the next frame only once it is done with the last.
            await turn.aclose()
            protocol.listening = True
            message = await queue.get()
            protocol.listening = False
            return await protocol.taken(message, turn)

        async def send(message: dict[str, Any]) -> None:
            transport = protocol.transport
            await self.handle_reply(protocol, message)
            if message["type"] == "websocket.send" or message.get("more_body"):
                await _drain(transport)

        async def run() -> None:
            try:
                with protocol.noted() if isinstance(protocol, _Request) else _ending_arrivals(queue):
                    async with turn:
                        body_limits.held_turn.set(turn)
                        if isinstance(protocol, _Request) and protocol.received:
                            await turn.enter_async_context(protocol.turn())
                        await self.application(scope | {"asgi": {"version": "3.0"}}, receive, send)
            except Unavailable as refusal:
                if not isinstance(protocol, _Request):
                    raise
                protocol.refuse(refusal)

        # A pipelined request is begun by the task that answered the one before, and must keep nothing of that.
        self.connections[protocol]["application_instance"] = asyncio.create_task(run(), context=contextvars.Context())
        return queue

    def application_checker(self) -> None:
        """Daphne would visit every connection each second, to clear away those that have ended."""
        memory.connections = len(self.connections)
        self._may_visit += _VISITS_A_SECOND
        if self._may_visit < len(self.connections):
            reactor.callLater(1, self.application_checker)
        else:
            self._may_visit = 0
            super().application_checker()

    def timeout_checker(self) -> None:
        """Daphne would visit every connection, though it has been given no time limit for any."""
        check_quiet_sockets(time.monotonic())
        poll_channel.start_idle_timers()
        reactor.callLater(_CHECK_SECONDS, self.timeout_checker)

    def kill_all_applications(self) -> Any:
        """Twisted calls this on SIGINT or SIGTERM, and goes on serving until the result is in."""
        return defer.Deferred.fromFuture(asyncio.ensure_future(self._wind_down()))

    async def _wind_down(self) -> None:
        """Take nothing new, answer all that was taken, and tell those who only wait to come back."""
        self.draining, started = True, time.monotonic()
        self.port.stopListening()
        poll_channel.end_polls(last_reply(shutting_down()))
        for request in self._open(_Request):
            if request.method == b"GET" and b"wait" in (request.args or ()) and not request._response_started:
                request.refuse(shutting_down())
        await _until(
            lambda: writer.is_idle and all(each.listening for each in self._open(BoundedSocket)), _DRAIN_SECONDS
        )
        await asyncio.sleep(0.1)  # The last receipts go from the writer's thread to their sockets.
        for each in self._open(BoundedSocket):
            if each.state == each.STATE_OPEN:
                each.sendCloseFrame(code=_RESTARTING)
        await _until(lambda: not self._open(_Request), _DRAIN_SECONDS - (time.monotonic() - started))
        await _until(lambda: not self._open(BoundedSocket) and not reactor.getWriters(), 2)
        tasks = [each["application_instance"] for each in self.connections.values() if "application_instance" in each]
        for task in tasks:
            task.cancel()
        await _until(lambda: all(task.done() for task in tasks), 2)

    def _open(self, kind: type) -> list[Any]:
        return [
            each for each, life in self.connections.items() if isinstance(each, kind) and "disconnected" not in life
        ]

    def protocol_disconnected(self, protocol: Any) -> None:
        if protocol in self.connections:
            super().protocol_disconnected(protocol)


@contextlib.contextmanager
def _ending_arrivals(queue: asyncio.Queue[dict[str, Any]]) -> Iterator[None]:
    """Of the frames that a socket's application never took."""
    try:
        yield
    finally:
        while not queue.empty():
            if arrival := queue.get_nowait().get("arrival"):
                arrival.end()


async def _until(done: Callable[[], bool], seconds: float) -> None:
    give_up = time.monotonic() + seconds
    while not done() and time.monotonic() < give_up:
        await asyncio.sleep(0.01)


async def _drain(transport: Any) -> None:
    """Hold the application back while the peer is behind, and cut off a peer that has stopped reading."""
    least, since = None, time.monotonic()
    while transport and transport.connected:
        unsent = unsent_bytes(transport)
        if unsent <= HIGH_WATER:
            return
        if least is None or unsent < least:
            least, since = unsent, time.monotonic()
        elif time.monotonic() - since > _STALLED_SECONDS:
            transport.abortConnection()
            return
        await asyncio.sleep(0.01)


def serve(application: Any, listener: socket.socket, hear_heartbeat: Callable[[bytes, bytes], bool]) -> None:
    """Returns after SIGINT or SIGTERM. `hear_heartbeat` takes a credential and a body, and may not block."""

    def listen() -> None:
        server.ws_factory.protocol = BoundedSocket
        # The JSON parser checks that anyway, and can say so without closing the socket.
        server.ws_factory.setProtocolOptions(utf8validateIncoming=False)
        listener.setblocking(False)
        server.port = reactor.adoptStreamPort(listener.fileno(), listener.family, _Factory(server))
        listener.close()

    # Daphne insists on an endpoint, and ours is a socket that is bound already.
    server = _Server(
        application,
        ["none"],
        websocket_timeout=-1,
        # After a restart, thousands of agents come back at once.
        websocket_handshake_timeout=30,
        websocket_connect_timeout=30,
        websocket_max_message_size=0,
        websocket_max_frame_size=0,
        application_close_timeout=70,
        ready_callable=listen,
        server_name=SERVER_NAME,
    )
    server.endpoints = []
    server.hear_heartbeat = hear_heartbeat
    server.run()
