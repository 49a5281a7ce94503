"""The agents that wait for a decision, on a socket, a long poll or a hook.

One task in each project reads for all of them, so a waiter has no thread, no query and no timer of its own to repeat.
A wake-up can be lost, so that task also asks the database every few seconds what has been settled or revoked.
"""

import asyncio
import contextvars
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from weakref import WeakValueDictionary

from ninja.errors import AuthenticationError

from dashboard.api.answers import Answer, Question, read_answers, settled_or_gone
from dashboard.live.base_socket import RECHECK_SECONDS
from dashboard.server import body_limits
from dashboard.server.threads import blocking
from handoffs import wakeups
from handoffs.actions import tokens
from handoffs.models import EscalationRow, Project, Role, Token
from handoffs.protocol.json_values import Json
from handoffs.store import sql
from handoffs.store.writer import DATABASE_AWAY

logger = logging.getLogger(__name__)

_PERIOD = RECHECK_SECONDS * 0.8
_BATCH, _ROUTINE_BATCH = 200, 500
"""Routine reads seldom have a decision to record, so more of them share the cost of the queries."""
_GAP_A_WAITER, _LONGEST_GAP = 0.000_05, 0.5
"""Polls begin and run out all the time. The more are waiting, the longer such reads are saved up for one batch."""

_THREADS = ThreadPoolExecutor(8, "waiting")
_projects: dict[tuple[asyncio.AbstractEventLoop, int], "_ProjectWaiters"] = {}

known_tokens: WeakValueDictionary[str, Token] = WeakValueDictionary()
"""By digest, those that have waited lately. One may have been revoked since, which every read for a waiter checks."""


class Waiter:
    """`tell` is given each view once it is settled, or the error that ends the wait.

    One that is `lasting` outlives the database's absence, and waits for an escalation that does not exist yet.
    """

    def __init__(self, token: Token, tell: Callable[[Answer], None], *, lasting: bool) -> None:
        self.token, self.tell, self.lasting = token, tell, lasting
        self.patient = True
        self.collects = token.role == Role.AGENT
        self.topics: dict[str, str] = {}
        """Of the escalations that it waits for, by their ids."""
        self._timer: asyncio.TimerHandle | None = None
        self._key = asyncio.get_running_loop(), token.project_id
        self._all = _projects.get(self._key) or _projects.setdefault(self._key, _ProjectWaiters(token.project))
        self._all.join(self)

    def watch(self, escalation_ids: Iterable[str]) -> None:
        for each in escalation_ids:
            self.topics[each] = wakeups.escalation_topic(self.token.project_id, each)
            self._all.watch(self, each)

    def watch_for(self, escalation_id: str, seconds: float) -> None:
        """After so many seconds its view is told as it is, even if it is open."""
        self.patient = seconds > 0
        if self.patient:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._stop_waiting)
        self.watch([escalation_id])

    def _stop_waiting(self) -> None:
        self.patient = False
        self.watch(list(self.topics))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._all.leave(self)
        if not self._all.waiters and _projects.get(self._key) is self._all:
            _projects.pop(self._key).close()


async def wait_for_view(token: Token, escalation_id: str, seconds: float, *, collects: bool = False) -> Json:
    """Its view as soon as it is settled, or after so many seconds. An agent's token always collects."""
    await body_limits.end_turn()
    told: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
    waiter = Waiter(token, lambda answer: None if told.done() else told.set_result(answer), lasting=False)
    waiter.collects = waiter.collects or collects
    try:
        waiter.watch_for(escalation_id, seconds)
        answer = await told
    finally:
        waiter.close()
    if isinstance(answer, Exception):
        raise answer
    return answer


class _ProjectWaiters:
    def __init__(self, project: Project) -> None:
        self.waiters: set[Waiter] = set()
        self._project = project
        self._by_topic: dict[str, dict[Waiter, str]] = {}
        self._tokens: dict[int, Token] = {}
        self._waiters_by_token: Counter[int] = Counter()
        self._open_topics: dict[int, str] = {}
        """By the `seq` of the event that raised each."""
        self._changed: dict[tuple[Waiter, str], None] = {}
        self._routine: dict[tuple[Waiter, str], None] = {}
        self._watch = wakeups.Watch([wakeups.ACCESS])
        # It outlives the request that began it, and must keep nothing of that.
        self._task = asyncio.create_task(self._serve(), context=contextvars.Context())

    def close(self) -> None:
        self._task.cancel()
        self._watch.__exit__(None, None, None)

    def join(self, waiter: Waiter) -> None:
        self.waiters.add(waiter)
        self._waiters_by_token[waiter.token.pk] += 1
        if waiter.token.pk not in self._tokens:
            self._tokens[waiter.token.pk] = known_tokens[waiter.token.digest] = waiter.token

    def leave(self, waiter: Waiter) -> None:
        if waiter in self.waiters:
            self.waiters.remove(waiter)
            self._waiters_by_token[waiter.token.pk] -= 1
        for each in list(waiter.topics):
            self._forget(waiter, each)

    def watch(self, waiter: Waiter, escalation_id: str) -> None:
        topic = waiter.topics[escalation_id]
        if topic not in self._by_topic:
            self._watch.add([topic])
        self._by_topic.setdefault(topic, {})[waiter] = escalation_id
        if not self._routine:
            self._watch.woken.set()
        self._routine[waiter, escalation_id] = None

    def _forget(self, waiter: Waiter, escalation_id: str) -> None:
        topic = waiter.topics.pop(escalation_id)
        self._changed.pop((waiter, escalation_id), None)
        self._routine.pop((waiter, escalation_id), None)
        del self._by_topic[topic][waiter]
        if not self._by_topic[topic]:
            del self._by_topic[topic]
            self._watch.discard([topic])

    async def _serve(self) -> None:
        recheck_at, routine_at = time.monotonic() + _PERIOD, 0.0
        while True:
            if not self._changed:
                await self._watch.wait(
                    (min(recheck_at, routine_at) if self._routine else recheck_at) - time.monotonic()
                )
            news = self._watch.take_news()
            self._note_changed(news)
            if wakeups.ACCESS in news or time.monotonic() >= recheck_at:
                await self._recheck()
                recheck_at = time.monotonic() + _PERIOD
            await self._answer(self._changed, _BATCH)
            if self._routine and time.monotonic() >= routine_at:
                if len(self._routine) <= _ROUTINE_BATCH:
                    routine_at = time.monotonic() + min(_LONGEST_GAP, len(self.waiters) * _GAP_A_WAITER)
                await self._answer(self._routine, _ROUTINE_BATCH)

    def _note_changed(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self._changed.update(dict.fromkeys(self._by_topic.get(topic, {}).items()))

    async def _answer(self, due: dict[tuple[Waiter, str], None], most: int) -> None:
        if not (batch := list(islice(due, most))):
            return
        for key in batch:
            del due[key]
        questions = [Question(waiter.token, each, waiter.patient, waiter.collects) for waiter, each in batch]
        answers: list[Answer | None]
        try:
            answers = await blocking(read_answers, self._project, questions, threads=_THREADS)
        except Exception as error:
            _report(error)
            answers = [error] * len(batch)
        for (waiter, each), answer in zip(batch, answers, strict=True):
            if answer is None or each not in waiter.topics:
                continue
            if isinstance(answer, AuthenticationError):
                self._turn_away(waiter)
            elif not (waiter.lasting and isinstance(answer, Exception)):
                self._forget(waiter, each)
                waiter.tell(answer)

    async def _recheck(self) -> None:
        # Those that have just left stay known until the next time, since a poll comes straight back.
        self._waiters_by_token = +self._waiters_by_token
        asked, self._tokens = self._tokens, {pk: self._tokens[pk] for pk in self._waiters_by_token}
        try:
            ended = await blocking(tokens.ended_among, self._project.pk, list(asked.values()), threads=_THREADS)
            ids = await self._in_doubt()
            settled, gone = await blocking(settled_or_gone, self._project.pk, ids, threads=_THREADS)
        except Exception as error:
            _report(error)
            return
        for waiter in [each for each in self.waiters if each.token.pk in ended] if ended else ():
            self._turn_away(waiter)
        self._note_changed(wakeups.escalation_topic(self._project.pk, each) for each in settled)
        for each in gone:
            waiters = self._by_topic.get(wakeups.escalation_topic(self._project.pk, each), {})
            self._changed.update(((waiter, each), None) for waiter in waiters if not waiter.lasting)

    async def _in_doubt(self) -> list[str]:
        """The ids that are waited for. If they are many, those that an index lists as open are left out."""
        if len(self._by_topic) > _BATCH:
            self._open_topics = await blocking(_read_open, self._project.pk, self._open_topics, threads=_THREADS)
        else:
            self._open_topics = {}
        topics = set(self._by_topic).difference(self._open_topics.values())
        return [next(iter(self._by_topic[each].values())) for each in topics]

    def _turn_away(self, waiter: Waiter) -> None:
        for each in list(waiter.topics):
            self._forget(waiter, each)
        waiter.tell(AuthenticationError())


def _read_open(project_id: int, before: dict[int, str]) -> dict[int, str]:
    rows = sql.select(EscalationRow, "raised_seq", project_id, "status", ["open"])
    seqs = {seq for (seq,) in rows if seq is not None}
    topics = {seq: topic for seq, topic in before.items() if seq in seqs}
    for seq, key in sql.select(
        EscalationRow, "raised_seq, escalation_id", project_id, "raised_seq", seqs - set(topics)
    ):
        topics[seq] = wakeups.escalation_topic(project_id, key)
    return topics


def _report(error: Exception) -> None:
    if not isinstance(error, DATABASE_AWAY):
        logger.error("Reading for waiting agents failed", exc_info=error)
