"""Running blocking work from the event loop.

Channels' `database_sync_to_async` shares one thread between all sockets, so one slow call would stall the rest.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from handoffs.store.writer import release_connection

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_EXECUTOR = ThreadPoolExecutor(8, "blocking")


async def blocking(function: Callable[[*Arguments], T], *arguments: *Arguments, threads: Executor = _EXECUTOR) -> T:
    """Work that can come by the thousand brings `threads` of its own, so that pages do not queue behind it."""

    def call() -> T:
        try:
            return function(*arguments)
        finally:
            release_connection()

    return await asyncio.get_running_loop().run_in_executor(threads, call)


async def streamed(chunks: Iterator[str]) -> AsyncIterator[str]:
    """For a StreamingHttpResponse, which under ASGI would read a plain iterator into memory whole."""
    while (chunk := await blocking(next, chunks, None)) is not None:
        yield chunk
