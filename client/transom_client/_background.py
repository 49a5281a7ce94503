"""The one thread that does all of a process's talking to Transom, for threads and event loops alike."""

from __future__ import annotations

import asyncio
import os
import selectors
import socket
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from ._errors import TimedOut

T = TypeVar("T")

_PAUSE_SECONDS = 2


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # Not epoll or kqueue, whose state is in the kernel, where a forked child would share it.
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())

    async def getaddrinfo(self, host: Any, port: Any, **options: int) -> Any:
        # The default uses a thread pool, which takes no more work by the time of the flush at exit.
        return socket.getaddrinfo(host, port, **options)


class _Thread:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._loop: _Loop | None = None
        self._starting = threading.RLock()
        self._forking = threading.local()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                loop = _Loop()
                threading.Thread(target=loop.run_forever, name="transom", daemon=True).start()
                self._loop = loop
            return self._loop

    def pause(self) -> None:
        """Park the thread between callbacks. Forked during an import or a name lookup, it would leave a lock held."""
        paused, resume = threading.Event(), threading.Event()
        self._forking.resume = resume

        def park() -> None:
            paused.set()
            resume.wait(_PAUSE_SECONDS)

        if self._loop is not None:
            self._loop.call_soon_threadsafe(park)
            paused.wait(_PAUSE_SECONDS)

    def resume(self) -> None:
        self._forking.resume.set()

    def start_afresh(self) -> None:
        # The parent's loop stays referenced: collecting its tasks would say goodbye on the parent's sockets.
        _inherited.append(self._loop)
        self._forget()


_inherited: list[_Loop | None] = []
_thread = _Thread()
loop = _thread.loop

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_thread.pause, after_in_parent=_thread.resume, after_in_child=_thread.start_afresh)


def blocking(job: Coroutine[Any, Any, T]) -> T:
    """Run `job` in the background thread while this thread waits."""
    future = asyncio.run_coroutine_threadsafe(job, loop())
    try:
        return future.result()
    finally:
        future.cancel()


async def awaiting(job: Coroutine[Any, Any, T]) -> T:
    """Run `job` in the background thread while this event loop goes on."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job, loop()))


async def within(seconds: float | None, job: Coroutine[Any, Any, T], otherwise: str) -> T:
    """The result of `job`, or `TimedOut` with `otherwise` as its message."""
    try:
        return await asyncio.wait_for(job, seconds)
    except asyncio.TimeoutError:
        raise TimedOut(f"{otherwise} after {seconds:g} s") from None
