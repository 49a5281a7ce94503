"""/ws/v1/events: frames of events in, receipts and settled escalations out."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from django.db import Error as DatabaseError
from django.http import QueryDict

from dashboard.api.auth import bearer
from dashboard.live.base_socket import ACCESS_ENDED, RECHECK_SECONDS, Socket
from dashboard.server.threads import blocking
from handoffs import wakeups
from handoffs.actions import escalations
from handoffs.actions.tokens import find_token, seconds_left, sender_of
from handoffs.formats import request_bodies
from handoffs.formats.registry import Item
from handoffs.ingest import submit
from handoffs.ingest.checking_ahead import check_ahead, needs_checking
from handoffs.ingest.rate_limits import rate_delay
from handoffs.models import Role, Token
from handoffs.protocol.fields import read_name
from handoffs.protocol.json_values import Json, dump
from handoffs.protocol.refusals import Refused
from handoffs.queries.escalation_views import EscalationViews
from handoffs.store.writer import Unavailable

logger = logging.getLogger(__name__)

_SMALL_FRAME = 32 * 1024
_FRAMES_IN_FLIGHT = 64
_MOST_WATCHED = 10_000


@dataclass
class _Frame:
    id: Any = None
    items: list[Item] | None = None
    watch: list[str] = field(default_factory=list)
    refusal: Refused | None = None


class AgentSocket(Socket):
    async def connect(self) -> None:
        self.secret = bearer(self.header(b"authorization"))
        token = await blocking(find_token, self.secret)
        try:
            named = QueryDict(self.scope["query_string"]).get("runId")
            self.default_run = read_name(named) if named else None
        except ValueError:
            token = None
        if token is None:
            await self.close()
            return
        self.token: Token = token
        self.sender = sender_of(token)
        self.revoked = False
        self.watched: set[str] = set()
        self.answers: asyncio.Queue[tuple[_Frame, Awaitable[submit.Receipt] | None]] = asyncio.Queue(_FRAMES_IN_FLIGHT)
        self.watch = wakeups.Watch()
        await self.accept()
        self.start(self._answer_in_order())
        self.start(self._push_escalations())
        self.start(self._guard_access())

    async def websocket_receive(self, message: dict[str, Any]) -> None:
        arrival, stored = message.get("arrival"), None
        try:
            stored = await self._receive(message)
        finally:
            if arrival and stored:
                stored.add_done_callback(lambda _: arrival.end())
            elif arrival:
                arrival.end()

    async def _receive(self, message: dict[str, Any]) -> asyncio.Future[submit.Receipt] | None:
        data = message.get("bytes") or message.get("text", "").encode()
        if self.revoked:
            return None
        if message.get("too_large"):
            frame = _Frame(refusal=submit.limits().exceeded("request_bytes"))
        else:
            frame = _read(data) if len(data) < _SMALL_FRAME else await blocking(_read, data)
        stored = None
        if frame.items is not None and not Role(self.token.role).covers(Role.AGENT):
            frame.refusal = Refused(
                "forbidden", f"Sending needs an agent token, and this is a {self.token.role} token."
            )
        elif frame.items is not None:
            # A socket can be slowed down, which loses nothing and keeps the order, so it is never refused.
            while delay := rate_delay(self.sender):
                await asyncio.sleep(delay)
            if needs_checking(frame.items):
                await blocking(check_ahead, self.token.project_id, frame.items)
            stored = asyncio.wrap_future(
                submit.submit(self.token.project_id, frame.items, self.sender, self.default_run)
            )
        await self.answers.put((frame, stored))
        if stored and len(data) >= _SMALL_FRAME:
            # Reading on only now bounds what one socket can hold in memory.
            await asyncio.wait([stored])
        return stored

    async def _answer_in_order(self) -> None:
        while True:
            frame, stored = await self.answers.get()
            try:
                if frame.refusal:
                    raise frame.refusal
                if stored:
                    receipt = await stored
                    frame.watch += receipt.escalation_ids
                    await self.send(dump({"type": "receipt", "id": frame.id, **receipt.view()}))
                self._watch(frame.watch)
            except (Refused, Unavailable) as error:
                retry = {"retryAfter": error.retry_after} if isinstance(error, Unavailable) else {}
                await self.send(
                    dump({"type": "error", "id": frame.id, "code": error.code, "message": error.message, **retry})
                )
            except Exception:
                logger.exception("A frame could not be stored")
                await self.send(
                    dump(
                        {
                            "type": "error",
                            "id": frame.id,
                            "code": "server_error",
                            "message": "This frame could not be stored.",
                        }
                    )
                )

    def _watch(self, escalation_ids: list[str]) -> None:
        if escalation_ids:
            if len(self.watched) + len(escalation_ids) > _MOST_WATCHED:
                raise Refused("limit_exceeded", f"A socket can watch {_MOST_WATCHED:,} escalations at most.")
            self.watched.update(escalation_ids)
            self.watch.add(self._topic(each) for each in escalation_ids)
            self.watch.woken.set()

    async def _push_escalations(self) -> None:
        with self.watch:
            while True:
                await self.watch.wait(RECHECK_SECONDS)
                try:
                    settled = await blocking(self._settled, list(self.watched)) if self.watched else []
                except (DatabaseError, Unavailable):
                    continue
                for view in settled:
                    self.watched.discard(view["escalationId"])
                    self.watch.discard([self._topic(view["escalationId"])])
                    await self.send(dump({"type": "escalation", **view}))

    def _settled(self, escalation_ids: list[str]) -> list[Json]:
        rows = escalations.raised(self.token.project_id).filter(escalation_id__in=escalation_ids).exclude(status="open")
        settled = [row.escalation for row in rows]
        if self.token.role == Role.AGENT:
            escalations.collect(self.token.project_id, settled, self.sender)
        return list(map(EscalationViews(self.token.project).of, settled))

    async def _guard_access(self) -> None:
        with wakeups.Watch([wakeups.ACCESS]) as watch:
            while not self.revoked:
                await watch.wait(min(RECHECK_SECONDS, seconds_left(self.token)))
                try:
                    self.revoked = seconds_left(self.token) <= 0 or await blocking(find_token, self.secret) is None
                except DatabaseError:
                    continue
        self.watched.clear()
        await self.close(ACCESS_ENDED)

    def _topic(self, escalation_id: str) -> str:
        return wakeups.escalation_topic(self.token.project_id, escalation_id)


def _read(data: bytes) -> _Frame:
    frame, limits = _Frame(), submit.limits()
    try:
        document = request_bodies.parse_batch(data, limits)
        if isinstance(document, dict) and "event" not in document and document.keys() & {"events", "watch"}:
            frame.id = document.get("id")
            if "watch" in document:
                frame.watch = _read_ids(document["watch"])
            if "events" not in document:
                return frame
        frame.items = submit.read_items(request_bodies.unwrap(document, limits))
    except Refused as refusal:
        # Not the exception itself, whose traceback would keep all that was parsed.
        frame.refusal = Refused(refusal.code, refusal.message)
    return frame


def _read_ids(ids: Any) -> list[str]:
    try:
        if isinstance(ids, list):
            return [read_name(each) for each in ids]
    except ValueError:
        pass
    raise Refused("invalid_body", "watch must be a list of escalation ids.")
