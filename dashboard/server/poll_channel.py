"""An HTTP connection that answers a long poll itself.

Twisted's parser and Daphne's request, queue and task would be most of what a poll costs. This takes only a head that
is plainly valid, has no body, and comes whole and alone between two requests. Twisted gets everything else.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from twisted.web.http import HTTPChannel

from dashboard.server import open_files
from dashboard.server.direct_replies import poll_routes, whole_reply
from dashboard.server.transports import write_at_once

_HEAD = re.compile(rb"GET ([!-~]+\?wait=[0-9.]+) (HTTP/1\.[01])\r\n((?:[A-Za-z0-9_-]+:[ -~]*\r\n){1,100})\r\n")
_LONGEST_HEAD = 8 * 1024
_NEED_TWISTED = frozenset([b"content-length", b"transfer-encoding", b"expect", b"upgrade"])

_polling: dict["PollChannel", Callable[[], None]] = {}
"""With what calls each one's poll off."""
_just_answered: set["PollChannel"] = set()
"""These have no idle timer yet. Most poll again at once, and would set it only to cancel it."""


class PollChannel(HTTPChannel):
    """While it has a poll it stands in its own list of requests, so Twisted holds back those that are pipelined."""

    factory: Any
    transport: Any
    _poll_version = b""

    def dataReceived(self, data: bytes) -> None:
        is_between_requests = self.persistent and not (self.requests or self._buffer or self._busyReceiving)
        if not (is_between_requests and self._began_poll(data)):
            self._start_idle_timer()
            super().dataReceived(data)  # type: ignore[no-untyped-call]

    def connectionLost(self, reason: Any = None) -> None:
        _just_answered.discard(self)
        if call_off := _polling.pop(self, None):
            call_off()
            self.requests.clear()
        super().connectionLost(reason)  # type: ignore[no-untyped-call]

    def _began_poll(self, data: bytes) -> bool:
        if len(data) > _LONGEST_HEAD or not (head := _HEAD.fullmatch(data)):
            return False
        target, version, lines = head[1], head[2], head[3].splitlines()
        headers = {name.lower(): value.strip() for name, _, value in (each.partition(b":") for each in lines)}
        if len(headers) < len(lines) or not _NEED_TWISTED.isdisjoint(headers):
            return False
        if self.factory.server.draining or open_files.refusal(self.transport.fileno()):
            return False
        for begin in poll_routes:
            if call_off := begin(target, headers, self._reply):
                _polling[self] = call_off
                self._hold(version, headers.get(b"connection", b""))
                return True
        return False

    def _hold(self, version: bytes, connection: bytes) -> None:
        """What Twisted does when a request has come in whole."""
        _just_answered.discard(self)
        self.setTimeout(None)  # type: ignore[no-untyped-call]
        self.persistent = version == b"HTTP/1.1" and b"close" not in connection.lower().split()
        self._poll_version, self._handlingRequest, self._savedTimeOut = version, True, None
        self.requests.append(self)
        self.setRawMode()  # type: ignore[no-untyped-call]

    def _reply(self, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> None:
        del _polling[self]
        headers = headers if self.persistent else [*headers, ("Connection", "close")]
        write_at_once(self.transport, whole_reply(self._poll_version, status, headers, body))
        _just_answered.add(self)
        self.requestDone(self)  # type: ignore[no-untyped-call]

    def _start_idle_timer(self) -> None:
        if self in _just_answered:
            _just_answered.remove(self)
            self.setTimeout(self.factory.timeOut)  # type: ignore[no-untyped-call]


def start_idle_timers() -> None:
    """To be called every few seconds."""
    for channel in list(_just_answered):
        channel._start_idle_timer()


def end_polls(last_reply: bytes) -> None:
    for channel, call_off in _polling.items():
        call_off()
        channel.transport.write(last_reply)
        channel.loseConnection()  # type: ignore[no-untyped-call]
