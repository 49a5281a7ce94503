"""Wake-ups: "this changed", said after the commit. They carry nothing, so a lost one delays a reader and no more."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Collection, Iterable
from types import TracebackType
from typing import Self

ACCESS = "access"
"""A token was revoked, or someone's membership or session changed."""

relays: list[Callable[[Collection[str]], None]] = []
"""Called with every announcement of this process, to pass it on to the others."""

_watches: dict[str, set["Watch"]] = {}
_lock = threading.Lock()


def project_topic(project_id: int) -> str:
    return f"project:{project_id}"


def run_topic(project_id: int, run_id: str) -> str:
    return f"run:{project_id}:{run_id}"


def inbox_topic(project_id: int) -> str:
    return f"inbox:{project_id}"


def escalation_topic(project_id: int, escalation_id: str) -> str:
    return f"escalation:{project_id}:{escalation_id}"


class Watch:
    """Subscribe first, then read, then wait: a change between the read and the wait is not missed."""

    def __init__(self, topics: Iterable[str] = ()) -> None:
        self.loop = asyncio.get_running_loop()
        self.woken = asyncio.Event()
        self._topics: set[str] = set()
        self._news: set[str] = set()
        self.add(topics)

    def add(self, topics: Iterable[str]) -> None:
        with _lock:
            for topic in topics:
                self._topics.add(topic)
                _watches.setdefault(topic, set()).add(self)

    def discard(self, topics: Iterable[str]) -> None:
        with _lock:
            for topic in self._topics.intersection(topics):
                self._topics.remove(topic)
                self._news.discard(topic)
                _watches[topic].discard(self)
                if not _watches[topic]:
                    del _watches[topic]

    def take_news(self) -> set[str]:
        """Which of its topics have been announced since it last asked."""
        with _lock:
            news, self._news = self._news, set()
        return news

    async def wait(self, seconds: float) -> bool:
        """True if woken, False if the time ran out."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.woken.wait()
        woken = self.woken.is_set()
        self.woken.clear()
        return woken

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.discard(set(self._topics))


def announce(topics: Collection[str]) -> None:
    """Safe to call from any thread."""
    wake(topics)
    for relay in relays:
        relay(topics)


def wake_all() -> None:
    """For when announcements may have been missed."""
    with _lock:
        topics = list(_watches)
    wake(topics)


def wake(topics: Iterable[str]) -> None:
    """Wake the watchers in this process alone."""
    watches = set()
    with _lock:
        for topic in topics:
            for watch in _watches.get(topic, ()):
                watch._news.add(topic)
                watches.add(watch)
    for watch in watches:
        if not watch.loop.is_closed():
            watch.loop.call_soon_threadsafe(watch.woken.set)
