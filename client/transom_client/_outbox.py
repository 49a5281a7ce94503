"""The bounded buffer of events, and the task that sends each over the WebSocket until it has a receipt."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from . import _background
from ._encoding import Json, checksum, decode, encode
from ._errors import Refused
from ._settings import Backoff, Settings, log, tls

BATCH_EVENTS = 500
BATCH_BYTES = 1 << 20
LINGER_SECONDS = 0.025
# Waking the sender costs the caller a system call, so it looks for more by itself this many times before it sleeps.
LINGERS = 80
IDLE_SECONDS = 60
RECEIPT_SECONDS = 60
WARN_EVERY_SECONDS = 10
HUGE_EVENT_ATTEMPTS = 3
REMEMBERED_LOSSES = 1000


@dataclass(frozen=True)
class Stats:
    """What became of this process's events."""

    sent: int
    pending: int
    dropped: int
    refused: int


@dataclass(slots=True)
class Entry:
    body: bytes
    # An ending may use the last quarter of the buffer.
    is_ending: bool = False
    # The id of the packet that this event creates.
    creates: str | None = None
    needs_checksum: bool = False
    # Sent in its place if this is lost: the same ending without its content.
    bare: bytes | None = None
    number: int = 0
    size: int = 0
    attempts: int = 0

    def sealed(self) -> bytes:
        """The body with its checksum, which is worked out here to spare the caller's thread."""
        if self.needs_checksum:
            event = decode(self.body)
            event["details"]["checksum"] = checksum(event["details"].get("payload"))
            self.body, self.needs_checksum = encode(event), False
        return self.body


class Outbox:
    """`put`, `drop` and `stats` are for any thread; the rest runs in the background."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._problem = settings.problem()
        # Re-entrant, as a signal handler or a finaliser may send an event in the middle of another.
        self._lock = threading.RLock()
        self._entries: deque[Entry] = deque()
        self._bytes = self._added = self._sent = self._dropped = self._refused = 0
        self._quiet_until = 0.0
        self._asleep = True
        self._batch_events = BATCH_EVENTS
        self._task: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        # Why each of the latest lost packets never reached Transom.
        self.lost: dict[str, str] = {}

    def put(self, entry: Entry) -> None:
        entry.size = len(entry.body)
        limit = self._settings.buffer_bytes
        with self._lock:
            if not self._problem and self._bytes + entry.size <= (limit if entry.is_ending else limit * 3 // 4):
                self._bytes += entry.size
                self._added += 1
                entry.number = self._added
                self._entries.append(entry)
                if self._asleep:
                    _background.loop().call_soon_threadsafe(self._wake)
                    self._asleep = False
                return
        self.drop(str(self._problem or f"the buffer (buffer_bytes={limit}) has no room for {entry.size} bytes"), entry)

    def drop(self, reason: str, entry: Entry) -> None:
        """Count an event that will never be sent, and send its bare form if it has one."""
        with self._lock:
            self._dropped += 1
            self._remember(entry, reason)
            if warn := (now := time.monotonic()) >= self._quiet_until:
                self._quiet_until = now + WARN_EVERY_SECONDS
        if warn:
            log.warning("An event for Transom was dropped (%d so far): %s", self._dropped, reason)
        if entry.bare and not self._problem:
            self.put(Entry(entry.bare, is_ending=True))

    def stats(self) -> Stats:
        with self._lock:
            return Stats(self._sent, len(self._entries), self._dropped, self._refused)

    async def drained(self) -> None:
        """Return once every event put so far has its receipt. Raises `Refused` if the token is."""
        with self._lock:
            if not self._entries:
                return
            waiter = (self._added, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._wake()
        try:
            await waiter[1]
        finally:
            self._waiters.remove(waiter)

    def _remember(self, entry: Entry, reason: str) -> None:
        if entry.creates is not None:
            self.lost[entry.creates] = reason
            if len(self.lost) > REMEMBERED_LOSSES:
                del self.lost[next(iter(self.lost))]

    def _wake(self) -> None:
        self._hurry.set()
        if self._task is None:
            self._task = asyncio.create_task(self._deliver())

    async def _deliver(self) -> None:
        backoff = Backoff(self._settings.url)
        while await self._next_events(None):
            try:
                async with self._connect() as socket:
                    while await self._next_events(IDLE_SECONDS):
                        await self._send_batch(socket)
                        backoff.succeeded()
            # Whatever went wrong, this task must outlive it, or events would pile up unseen.
            except Exception as error:
                cause = repr(error)
                if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                    self._deny(cause := "Transom refused the token: it is mistyped or was revoked", "unauthorized")
                elif isinstance(error, Refused):
                    self._deny(cause := str(error), error.code)
                await asyncio.sleep(backoff.failed(cause))

    def _connect(self) -> connect:
        scheme, _, address = self._settings.url.partition("://")
        secure = scheme.lower() == "https"
        return connect(
            f"{'wss' if secure else 'ws'}://{address}/ws/v1/events",
            additional_headers=self._settings.headers,
            ssl=tls() if secure else None,
            close_timeout=1,
        )

    def _deny(self, message: str, code: str) -> None:
        """Tell whoever waits that waiting will not help. The events stay, in case the token starts to work."""
        for _, waiter in self._waiters:
            if not waiter.done():
                waiter.set_exception(Refused(message, code=code))

    async def _next_events(self, idle_seconds: float | None) -> bool:
        """Wait until there is something to send; False if that takes too long."""
        for _ in range(LINGERS):
            if self._entries:
                return True
            await self._nap(LINGER_SECONDS)
        with self._lock:
            self._asleep = not self._entries
        while not self._entries and await self._nap(idle_seconds):
            pass
        return bool(self._entries)

    async def _nap(self, seconds: float | None) -> bool:
        self._hurry.clear()
        with suppress(asyncio.TimeoutError):
            return await asyncio.wait_for(self._hurry.wait(), seconds)
        return False

    def _next_batch(self) -> list[Entry]:
        batch: list[Entry] = []
        size = 0
        with self._lock:
            for index in range(min(len(self._entries), self._batch_events)):
                size += self._entries[index].size
                if batch and size > BATCH_BYTES:
                    break
                batch.append(self._entries[index])
        return batch

    async def _send_batch(self, socket: ClientConnection) -> None:
        batch = self._next_batch()
        first = batch[0]
        try:
            await socket.send(b"[%b]" % b",".join(entry.sealed() for entry in batch), text=True)
            reply = decode(await asyncio.wait_for(socket.recv(), RECEIPT_SECONDS))
        except ConnectionClosed:
            # A proxy with a frame limit just hangs up, and one event must not hold back the rest for ever.
            first.attempts += 1
            if first.size > BATCH_BYTES and first.attempts >= HUGE_EVENT_ATTEMPTS:
                self._settle(batch, {0: f"the connection closes whenever its {first.size} bytes are sent"})
            raise
        self._read(reply, batch)

    def _read(self, reply: Json, batch: list[Entry]) -> None:
        if reply["type"] == "receipt":
            self._settle(batch, {item["index"]: f"{item['message']} ({item['code']})" for item in reply["refused"]})
        elif reply.get("code") == "forbidden":
            raise Refused(reply["message"], code="forbidden")
        elif reply.get("code") not in ("limit_exceeded", "invalid_json"):
            raise ConnectionError(reply.get("message"))
        elif len(batch) > 1:
            self._batch_events = len(batch) // 2
        else:
            self._settle(batch, {0: f"{reply['message']} ({reply['code']})"})
            self._batch_events = BATCH_EVENTS

    def _settle(self, batch: list[Entry], refusals: dict[int, str]) -> None:
        with self._lock:
            for entry in batch:
                self._entries.popleft()
                self._bytes -= entry.size
            self._sent += len(batch) - len(refusals)
            self._refused += len(refusals)
            for index in sorted(refusals, reverse=True):
                entry = batch[index]
                self._remember(entry, f"Transom refused it: {refusals[index]}")
                if entry.bare:
                    self._entries.appendleft(Entry(entry.bare, number=entry.number, size=len(entry.bare)))
                    self._bytes += len(entry.bare)
            settled = self._entries[0].number - 1 if self._entries else self._added
        if refusals:
            log.warning("Transom refused %d event(s), the first because: %s", len(refusals), refusals[min(refusals)])
        for number, waiter in self._waiters:
            if number <= settled and not waiter.done():
                waiter.set_result(None)
