"""Sending a process's spans, their starts and its heartbeat.

The app's threads only add to a dict and a deque. They take no lock, because a signal handler or the garbage collector
can end a span at any point. One thread of ours writes and sends spans, and another the heartbeat, which must not wait.
"""

from __future__ import annotations

import gzip
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import NamedTuple

import httpx
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan, Span
from opentelemetry.trace import SpanContext

from .. import _redaction
from .._settings import Settings
from . import exits
from .encoding import encode, shrunk
from .notices import UNREACHABLE, said, say
from .requests import in_background, new_client, say_unreachable, send_heartbeat
from .starts import Attributes, early_attributes

EXIT_SECONDS = 3.0
FLUSH_SECONDS = 0.25
HEARTBEAT_SECONDS = 10.0
"""Transom waits 25 s. A heartbeat that fails is tried again much sooner."""

_RETRY_SECONDS = 2.0
# Instrumentors set attributes just after the start.
_SETTLING_SECONDS = 0.05
_MOST_UNWRITTEN = 20_000
_BATCH_BYTES, _BATCH_SPANS, _HEARTBEAT_TRACES = 2 * 2**20, 500, 10_000


@dataclass(slots=True)
class _Open:
    span: weakref.ref[Span]
    parent: SpanContext | None
    shared_parent: SpanContext | None
    """Its nearest ancestor that the app's other backends know of."""
    private: bool
    since: float
    reported: bool = False


class _Written(NamedTuple):
    trace_id: int
    body: bytes


class Sender:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redact: _redaction.Redact | None = None
        # Kept for good: a forked child that collected one would close its parent's connection.
        self._clients: list[httpx.Client] = []
        # Sending must import nothing. In a thread, that could leave a lock held in a forked child, and it makes
        # Python forget that Ctrl-C ended the app.
        new_client(timeout=0).close()
        "".encode("idna")
        self.start_afresh()

    def start_afresh(self) -> None:
        """After a fork, what is open or unsent is the parent's."""
        self._client: httpx.Client | None = None
        self._open: dict[tuple[int, int], _Open] = {}
        self._ended: deque[tuple[ReadableSpan, _Open | None]] = deque()
        self._written: deque[_Written] = deque()
        self._flushes: SimpleQueue[threading.Event] = SimpleQueue()
        self._first = threading.Lock()
        self._written_bytes = self._dropped = 0
        self._batch_bytes = _BATCH_BYTES
        self._retry_at = 0.0
        self._away = self._was_heard = False

    def started(self, span: Span, private: bool) -> None:
        context, parent = span.context, span.parent
        above = self._open.get((context.trace_id, parent.span_id)) if parent else None
        shared_parent = above.shared_parent if above and above.private else parent
        if not private:
            # Another backend would wait for a parent that only Transom is sent.
            span._parent = shared_parent
        entry = _Open(weakref.ref(span), parent, shared_parent, private, time.monotonic())
        self._open[context.trace_id, context.span_id] = entry
        if self._first.acquire(blocking=False):
            self._begin()

    def ended(self, span: ReadableSpan) -> None:
        entry = self._open.pop((span.context.trace_id, span.context.span_id), None)
        if len(self._ended) < _MOST_UNWRITTEN or (entry and entry.reported):
            self._ended.append((span, entry))
        else:
            self._dropped += 1
        if self._first.acquire(blocking=False):
            self._begin()

    def flush(self, timeout: float, patient: bool = True) -> bool:
        """Unless `patient`, it does not wait for a server that is known to be away."""
        if not self._first.locked():
            return True
        if self._away and not patient:
            return False
        self._flushes.put(done := threading.Event())
        return done.wait(timeout) and not self._written

    def finish(self) -> None:
        self.flush(EXIT_SECONDS)
        never_there = UNREACHABLE in said and not self._was_heard
        if (lost := self._dropped + len(self._ended) + len(self._written)) and not never_there:
            say(f"{lost:,} span(s) did not reach Transom before exit.", "lost")

    def _begin(self) -> None:
        exits.flush_on_sigterm(self.finish)
        # A Python that is shutting down starts no threads.
        with suppress(RuntimeError):
            in_background(self._keep_sending)
            in_background(self._keep_beating)

    def _keep_sending(self) -> None:
        while True:
            waiting = []
            with suppress(Empty):
                waiting.append(self._flushes.get(timeout=FLUSH_SECONDS))
                while True:
                    waiting.append(self._flushes.get_nowait())
            try:
                self._write_ended()
                if waiting or time.monotonic() >= self._retry_at:
                    self._write_starts()
                    self._send_written()
            except Exception as error:
                if self._away:
                    say_unreachable(self.settings, error)
                # The first failure is often just a connection that was closed while idle.
                self._retry_at = time.monotonic() + (_RETRY_SECONDS if self._away else 0)
                if not self._away:
                    self._away = True
                    while waiting:
                        self._flushes.put(waiting.pop())
            for each in waiting:
                each.set()

    def _write_ended(self) -> None:
        for _ in range(len(self._ended)):
            span, entry = self._ended[0]
            # The last quarter is kept for the ends of spans that Transom believes to be running.
            if self._written_bytes < self.settings.buffer_bytes * (1 if entry and entry.reported else 0.75):
                self._write(span, entry)
            else:
                self._dropped += 1
                say("The buffer is full, so spans are being dropped.", UNREACHABLE if self._away else None)
            self._ended.popleft()

    def _write_starts(self) -> None:
        if self._away and self._written:
            return
        due: list[tuple[ReadableSpan, _Open]] = []
        settled = time.monotonic() - _SETTLING_SECONDS
        for key, entry in self._open.copy().items():
            if (span := entry.span()) is None:
                self._open.pop(key, None)
            elif not entry.reported and entry.since < settled:
                due.append((span, entry))
        early = early_attributes([each for each, _ in due])
        for each, entry in due:
            if each.end_time is None:
                entry.reported = True
                self._write(each, entry, early.get(each.context.span_id, {}))

    def _write(self, span: ReadableSpan, entry: _Open | None, early: Attributes | None = None) -> None:
        resource = span.resource
        if entry and entry.private:
            # The app's own provider knows the service's name and version.
            resource = getattr(trace.get_tracer_provider(), "resource", resource)
        try:
            redact = self.redact or _redaction.latest
            body = encode(span, entry.parent if entry else span.parent, resource, redact, early)
        except Exception as error:
            self._dropped += 1
            say(f"The span {span.name!r} could not be written: {error!r}", "unwritten")
        else:
            self._written.append(_Written(span.context.trace_id, body))
            self._written_bytes += len(body)

    def _send_written(self) -> None:
        while self._written:
            batch: list[bytes] = []
            size = 0
            for each in self._written:
                if batch and (len(batch) == _BATCH_SPANS or size + len(each.body) > self._batch_bytes):
                    break
                batch.append(each.body)
                size += len(each.body)
            reply = self._post(b"".join(batch))
            if reply.status_code == 413 and self._make_smaller(len(batch), size):
                continue
            if reply.status_code in (400, 401, 403, 413, 415):
                self._dropped += len(batch)
                cause = "the token" if reply.status_code in (401, 403) else "some spans"
                say(f"Transom at {self.settings.url} refused {cause} (HTTP {reply.status_code}).")
            elif reason := _left_out(reply.raise_for_status()):
                say(f"Transom left out some spans: {reason}", "left out")
            self._away, self._was_heard = False, True
            self._written_bytes -= size
            for _ in batch:
                self._written.popleft()

    def _make_smaller(self, spans: int, size: int) -> bool:
        """A proxy may take less than Transom does. False if there is nothing more to leave out."""
        if spans > 1:
            self._batch_bytes = size // 2
            return True
        first = self._written[0]
        body = shrunk(first.body, size // 2)
        if len(body) >= size:
            return False
        self._written[0] = first._replace(body=body)
        self._written_bytes -= size - len(body)
        return True

    def _post(self, body: bytes) -> httpx.Response:
        if self._client is None:
            self._client = new_client(timeout=30)
            self._clients.append(self._client)
        headers = self.settings.headers | {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        return self._client.post(f"{self.settings.url}/v1/traces", content=gzip.compress(body, 1), headers=headers)

    def _keep_beating(self) -> None:
        client, pause = None, HEARTBEAT_SECONDS
        while True:
            time.sleep(pause)
            try:
                alive = {trace_id for trace_id, _ in self._open.copy()} | {
                    each.trace_id for each in self._written.copy()
                }
                ids = [f"{each:032x}" for each in alive]
                for at in range(0, len(ids), _HEARTBEAT_TRACES):
                    if client is None:
                        self._clients.append(client := new_client(timeout=5))
                    send_heartbeat(client, self.settings, ids[at : at + _HEARTBEAT_TRACES]).raise_for_status()
                pause = HEARTBEAT_SECONDS
            except Exception:
                pause = _RETRY_SECONDS


def _left_out(reply: httpx.Response) -> str:
    reason: str = ExportTraceServiceResponse.FromString(reply.content).partial_success.error_message
    return reason
