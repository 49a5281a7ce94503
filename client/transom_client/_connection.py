"""A process's connection to one Transom: its outbox, the requests that need an answer, and the flush at exit."""

from __future__ import annotations

import asyncio
import itertools
import multiprocessing.util
import os
import time
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from . import _background
from ._encoding import Json, encode, new_id
from ._errors import Refused, TransomError
from ._outbox import Outbox
from ._settings import Backoff, Settings, log, tls

EXIT_SECONDS = 3
LONG_POLL_SECONDS, SHORT_POLL_SECONDS = 55, 25
"""A long poll costs the server less. Some proxies cut one off at 30 seconds, and then short ones are used."""
_SPARE_SECONDS = 15


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.outbox = Outbox(settings)
        self._poll_seconds = LONG_POLL_SECONDS
        # Counted, as random bytes cost a system call. A forked child has its own connection, and so its own prefix.
        self.event_ids = map(f"{new_id()}-{{}}".format, itertools.count())
        # By packet and agent, the claims that Transom may have granted to an `accept` that had stopped waiting.
        self.unused_claims: dict[tuple[str, str], str] = {}

    async def flush(self, seconds: float | None) -> bool:
        with suppress(TransomError):
            await _background.within(seconds, self.outbox.drained(), "Events were still unsent")
            return True
        return False

    async def packet(self, packet_id: str) -> Json | None:
        """The packet's view, or None until its creation has arrived."""
        reply = await self._request("GET", f"packets/{quote(packet_id, safe='')}", expected=404)
        if "findings" not in reply or any(finding["code"] == "incomplete_trace" for finding in reply["findings"]):
            return None
        return reply

    async def escalation(self, escalation_id: str) -> Json:
        """The escalation's view as soon as it is settled, or after a while with it still open."""
        return await self._request("GET", f"escalations/{quote(escalation_id, safe='')}", polls=True)

    async def escalations(self, run_id: str) -> list[Json]:
        """The views of a run's escalations. Reading them here collects no decision."""
        found: list[Json] = []
        query = {"runId": run_id}
        while True:
            page = await self._request("GET", f"escalations?{urlencode(query)}")
            found += page["items"]
            if not page["next"]:
                return found
            query["cursor"] = page["next"]

    async def post(self, event: Json) -> bool:
        """Store one event now. Unlike one in the outbox, it is not sent once the caller has stopped waiting.

        Returns False if Transom had it already.
        """
        receipt = await self._request("POST", "events", encode(event), expected=422)
        for refusal in receipt.get("refused", [receipt]):
            raise Refused(f"Transom refused {event['event']}: {refusal['message']}", code=refusal["code"])
        return bool(receipt["accepted"])

    async def _request(
        self, method: str, path: str, body: bytes | None = None, expected: int = 200, polls: bool = False
    ) -> Json:
        """Keep trying until Transom itself answers: a proxy's error page is not an answer."""
        if problem := self._settings.problem():
            raise problem
        backoff = Backoff(self._settings.url)
        while True:
            try:
                response = await (self._poll(path) if polls else self._http.request(method, path, content=body))
            except httpx.RequestError as error:
                await asyncio.sleep(backoff.failed(repr(error)))
                continue
            status, reply = response.status_code, _json_object(response)
            if reply and status in (200, expected) and (status == 200 or "code" in reply or "refused" in reply):
                backoff.succeeded()
                return reply
            if status < 500 and status not in (408, 429) and "code" in reply:
                raise Refused(f"Transom answered {status}: {reply.get('message')}", code=reply["code"])
            if status < 500 and status not in (404, 408, 429):
                raise Refused(f"{self._settings.url} answered {status}, and not as Transom does", code="not_transom")
            asked = response.headers.get("Retry-After", "")
            await asyncio.sleep(
                max(backoff.failed(f"status {status}"), min(int(asked), 30) if asked.isdecimal() else 0)
            )

    async def _poll(self, path: str) -> httpx.Response:
        seconds, began = self._poll_seconds, time.monotonic()

        def note_failure() -> None:
            if time.monotonic() - began > SHORT_POLL_SECONDS:
                self._poll_seconds = SHORT_POLL_SECONDS

        try:
            timeout = httpx.Timeout(seconds + _SPARE_SECONDS, connect=10)
            response = await self._http.get(path, params={"wait": seconds}, timeout=timeout)
        except httpx.RequestError:
            note_failure()
            raise
        if not response.is_success:
            note_failure()
        return response

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=f"{self._settings.url}/api/v1/",
            headers={**self._settings.headers, "Content-Type": "application/json"},
            verify=tls(),
            timeout=httpx.Timeout(SHORT_POLL_SECONDS + _SPARE_SECONDS, connect=10),
            # Each waiting escalation holds a connection, and they must not crowd out an `accept`.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=10),
        )


def _json_object(response: httpx.Response) -> Json:
    with suppress(ValueError):
        if isinstance(reply := response.json(), dict):
            return reply
    return {}


_connections: dict[Settings, Connection] = {}
_inherited: list[Any] = []


def connection_for(settings: Settings) -> Connection:
    """Clients with the same settings share a connection, so making one for each request costs nothing."""
    if connection := _connections.get(settings):
        return connection
    if not _connections:
        # Unlike `atexit`, this also runs in the children of multiprocessing, which leave through `os._exit`.
        multiprocessing.util.Finalize(None, _flush_at_exit, exitpriority=0)
    return _connections.setdefault(settings, Connection(settings))


def _flush_at_exit() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for connection in list(_connections.values()):
        if connection.outbox.stats().pending:
            future = asyncio.run_coroutine_threadsafe(connection.flush(None), _background.loop())
            with suppress(Exception):
                future.result(max(0, deadline - time.monotonic()))
        stats = connection.outbox.stats()
        if stats.pending or stats.dropped:
            log.warning("%d event(s) did not reach Transom before exit", stats.pending + stats.dropped)


def _start_afresh() -> None:
    # The parent sends what it had buffered. Its sockets stay referenced so that the child never closes them.
    _inherited.extend(_connections.values())
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
