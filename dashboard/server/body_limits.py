"""Bounding how many request bodies and frames are in memory at once. The rest wait on disk, holding no thread.

Each token has a budget of its own, so that a flood queues behind itself and not in front of everyone else.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator
from contextvars import ContextVar
from weakref import WeakValueDictionary

from handoffs.protocol.refusals import MIB
from handoffs.store.writer import overloaded

SMALL_FRAME = 32 * 1024
"""Smaller frames take no turn: a socket has few in flight, and the writer's queue bounds them all."""

_BUDGET = 32 * MIB
_AT_ONCE = 12
_SMALL = 256 * 1024
_PATIENCE = 20


class _Budget:
    """First come, first served, so that a large body is not overtaken for ever by small ones."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    @contextlib.asynccontextmanager
    async def share(self, amount: int, patience: float | None) -> AsyncIterator[None]:
        amount, granted = min(amount, self._total), asyncio.get_running_loop().create_future()
        self._waiting.append((amount, granted))
        self._grant()
        try:
            try:
                async with asyncio.timeout(patience):
                    await granted
            except TimeoutError:
                raise overloaded() from None
            yield
        finally:
            if not granted.cancelled():
                self._free += amount
            self._grant()

    def _grant(self) -> None:
        while self._waiting and (self._waiting[0][1].cancelled() or self._waiting[0][0] <= self._free):
            amount, granted = self._waiting.popleft()
            if not granted.cancelled():
                self._free -= amount
                granted.set_result(None)


_everyone = _Budget(_BUDGET + 8 * MIB)
_tokens: WeakValueDictionary[bytes, _Budget] = WeakValueDictionary()


@contextlib.asynccontextmanager
async def turn(credential: bytes | None, size: int, patience: float | None = _PATIENCE) -> AsyncIterator[None]:
    """Raises Unavailable if the turn does not come within so many seconds."""
    async with contextlib.AsyncExitStack() as held:
        if credential:
            budget = _tokens.setdefault(credential, _Budget(_BUDGET))
            await held.enter_async_context(budget.share(max(size, _BUDGET // _AT_ONCE), patience))
        if size > _SMALL:
            await held.enter_async_context(_everyone.share(min(size, _BUDGET), patience))
        yield


held_turn: ContextVar[contextlib.AsyncExitStack | None] = ContextVar("held_turn", default=None)
"""The server keeps the turn of a request or a frame here."""


async def end_turn() -> None:
    """For one who has let go of its body, and will now wait for something else."""
    if held := held_turn.get():
        await held.aclose()
