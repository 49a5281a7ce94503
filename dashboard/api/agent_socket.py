"""/ws/v1/events: frames of events in, receipts and settled escalations out."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any

from django.http import QueryDict

from dashboard.api.answers import Answer
from dashboard.api.auth import bearer
from dashboard.api.waiting import Waiter
from dashboard.live.base_socket import ACCESS_ENDED, Socket
from dashboard.server import body_limits
from dashboard.server.threads import blocking
from handoffs import arrivals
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
from handoffs.store import priority
from handoffs.store.writer import Unavailable

logger = logging.getLogger(__name__)

_FRAMES_IN_FLIGHT = 64
_MOST_WATCHED = 10_000


@dataclass
class _Frame:
    id: Any = None
    items: list[Item] | None = None
    watch: list[str] = field(default_factory=list)
    refusal: Refused | Unavailable | None = None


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
        self.settled: asyncio.Queue[Json] = asyncio.Queue()
        self.waiter = Waiter(token, self._hear, lasting=True)
        self.cleanup.callback(self.waiter.close)
        if token.expires_at:
            self.cleanup.callback(asyncio.get_running_loop().call_later(seconds_left(token), self._end_access).cancel)
        await self.accept()
        self.start(self._answer_in_order())
        self.start(self._push_escalations())

    async def websocket_receive(self, message: dict[str, Any]) -> None:
        arrival, stored = message.get("arrival"), None
        arrivals.current.set(arrival)
        try:
            if self.revoked:
                return
            frame, stored = await self._submit(message)
        finally:
            if arrival and stored:
                stored.add_done_callback(lambda _: arrival.end())
            elif arrival:
                arrival.end()
        await body_limits.end_turn()
        await self.answers.put((frame, stored))

    async def _submit(self, message: dict[str, Any]) -> tuple[_Frame, asyncio.Future[submit.Receipt] | None]:
        """Nothing that outlives this holds the frame's bytes or its items, or an idle socket would keep them."""
        data = message.pop("bytes", None) or message.pop("text", "").encode()
        if refusal := message.get("refusal"):
            return _Frame(refusal=refusal), None
        is_small = len(data) < body_limits.SMALL_FRAME
        frame = _read(data) if is_small else await blocking(_read_large, data)
        items, frame.items = frame.items, None
        if items is None:
            return frame, None
        if not Role(self.token.role).covers(Role.AGENT):
            frame.refusal = Refused(
                "forbidden", f"Sending needs an agent token, and this is a {self.token.role} token."
            )
            return frame, None
        # A socket can be slowed down, which loses nothing and keeps the order, so it is never refused.
        while delay := rate_delay(self.sender):
            await asyncio.sleep(delay)
        if needs_checking(items):
            await blocking(check_ahead, self.token.project_id, items)
        stored = asyncio.wrap_future(submit.submit(self.token.project_id, items, self.sender, self.default_run))
        if not is_small:
            # Reading on only now bounds what one socket can hold in memory.
            await asyncio.wait([stored])
        return frame, stored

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
        if escalation_ids and not self.revoked:
            if len(self.watched) + len(escalation_ids) > _MOST_WATCHED:
                raise _too_many_watched()
            new = [each for each in escalation_ids if each not in self.watched]
            self.watched.update(new)
            self.waiter.watch(new)

    def _hear(self, answer: Answer) -> None:
        if isinstance(answer, Exception):
            self._end_access()
        else:
            self.settled.put_nowait(answer)

    async def _push_escalations(self) -> None:
        while not self.revoked:
            await self._push(await self.settled.get())

    async def _push(self, view: Json) -> None:
        self.watched.discard(view["escalationId"])
        await self.send(dump({"type": "escalation", **view}))

    def _end_access(self) -> None:
        if not self.revoked:
            self.revoked = True
            self.waiter.close()
            self.start(self.close(ACCESS_ENDED))


def _read_large(data: bytes) -> _Frame:
    with priority.computing(len(data)):
        return _read(data)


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
    if isinstance(ids, list) and len(ids) > _MOST_WATCHED:
        raise _too_many_watched()
    try:
        if isinstance(ids, list):
            return [read_name(each) for each in ids]
    except ValueError:
        pass
    raise Refused("invalid_body", "watch must be a list of escalation ids.")


def _too_many_watched() -> Refused:
    return Refused("limit_exceeded", f"A socket can watch {_MOST_WATCHED:,} escalations at most.")
