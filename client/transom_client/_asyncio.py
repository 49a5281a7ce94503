"""The client for asyncio: the same names as for threads, with `await` on the calls that need Transom's answer."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from types import TracebackType
from typing import Any

from typing_extensions import Self, Unpack

from ._asking import Question
from ._background import awaiting
from ._fields import AcceptOptions, EscalateOptions, Link, ResultFields, Texts
from ._handles import BaseAgent, BasePacket, BaseRun, BaseTransom, BaseWork, joining
from ._views import Decision, Outcome


class AsyncTransom(BaseTransom):
    """`Transom` for asyncio. It is bound to no event loop."""

    def run(
        self, name: str | None = None, *, run_id: str | None = None, tags: Texts = (), release: str | None = None
    ) -> AsyncRun:
        """See `Transom.run`."""
        return AsyncRun(self._reporter, name, run_id, tags, release)

    def accept(
        self, packet: Link, *, agent: str | None = None, room: str | None = None, **options: Unpack[AcceptOptions]
    ) -> Accepting:
        """See `Transom.accept`."""
        return Accepting(AsyncWork._accept(self._reporter.about(None, agent), packet, options, joining(room, None)))

    async def flush(self, timeout: float | None = 5) -> bool:
        """See `Transom.flush`."""
        return await awaiting(self._reporter.connection.flush(timeout))


class AsyncRun(BaseRun):
    """`Run` for asyncio."""

    def agent(self, name: str, *, room: str | None = None, role: str | None = None) -> AsyncAgent:
        return AsyncAgent(self._reporter, name, room, role)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._leave(error)


class AsyncPacket(BasePacket):
    """`Packet` for asyncio."""

    async def wait(self, timeout: float | None = None) -> Outcome:
        """See `Packet.wait`."""
        return await awaiting(self._wait(timeout))


class AsyncAgent(BaseAgent[AsyncPacket]):
    """`Agent` for asyncio."""

    _packet_type = AsyncPacket

    def accept(self, packet: Link, **options: Unpack[AcceptOptions]) -> Accepting:
        """See `Agent.accept`."""
        return Accepting(AsyncWork._accept(self._reporter, packet, options, self._joining))

    async def escalate(self, question: str, **options: Unpack[EscalateOptions]) -> Decision:
        """See `Agent.escalate`."""
        return await awaiting(Question(self._reporter, question, options).decided())


class AsyncWork(BaseWork[AsyncPacket]):
    """`Work` for asyncio."""

    _packet_type = AsyncPacket

    async def escalate(self, question: str, **options: Unpack[EscalateOptions]) -> Decision:
        """See `Work.escalate`."""
        return await awaiting(self._decided(Question(self._reporter, question, options)))

    async def complete(self, output: Any = None, **fields: Unpack[ResultFields]) -> Outcome:
        """See `Work.complete`."""
        self._complete(output, fields)
        return await awaiting(self._outcome())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._leave(error)


class Accepting:
    """What `accept` returns: use it in `async with`, or await it and end the work yourself."""

    def __init__(self, claiming: Coroutine[Any, Any, AsyncWork]) -> None:
        self._claiming = claiming

    def __await__(self) -> Generator[Any, None, AsyncWork]:
        return awaiting(self._claiming).__await__()

    async def __aenter__(self) -> AsyncWork:
        self._work = await self
        return self._work

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._work._leave(error)
