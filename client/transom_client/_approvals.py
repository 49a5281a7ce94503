"""What the frameworks' approvals have in common."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from ._asking import Question
from ._background import within
from ._encoding import Json
from ._errors import EscalationRejected, NotApproved
from ._fields import Choice
from ._handles import BaseTransom
from ._views import Decision

T = TypeVar("T")
Ruling = Decision | NotApproved


class BaseApprovals:
    def __init__(
        self,
        transom: BaseTransom | None = None,
        *,
        agent: str | None = None,
        expires_in_ms: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends a framework's requests for approval to Transom's inbox.

        Args:
            transom: A `Transom` or `AsyncTransom`. Default: one that reads the environment.
            agent: The name to ask under. Default: that of the framework's agent.
            expires_in_ms: When a question expires, which counts as no. By default it never does.
            timeout: Seconds until `TimedOut`, which leaves the questions open and the framework paused.
        """
        self._reporter = (transom or BaseTransom())._reporter
        self._agent = agent
        self._expires_in_ms = expires_in_ms
        self._timeout = timeout

    def _question(
        self, run_id: str, agent: str, key: str, text: str, proposal: Any, allow: Sequence[Choice], schema: Any = None
    ) -> Question:
        return Question(
            self._reporter.about(run_id, self._agent or agent),
            text,
            {
                "proposal": proposal,
                "proposal_schema": schema,
                "allow": allow,
                "key": key,
                "expires_in_ms": self._expires_in_ms,
            },
        )

    async def _rulings(self, questions: Sequence[Question]) -> list[Ruling]:
        """Put all the questions in the inbox, in order, and wait until each is settled."""
        return await self._in_time(_settle(questions))

    async def _asked(self, run_id: str) -> list[Json]:
        return await self._in_time(self._reporter.connection.escalations(run_id))

    async def _in_time(self, work: Coroutine[Any, Any, T]) -> T:
        return await within(self._timeout, work, "Some questions were still undecided")


async def _settle(questions: Sequence[Question]) -> list[Ruling]:
    for question in questions:
        await question.ask()
    waits = [asyncio.create_task(_ruling(question)) for question in questions]
    try:
        return await asyncio.gather(*waits)
    finally:
        for wait in waits:
            wait.cancel()


async def _ruling(question: Question) -> Ruling:
    try:
        return await question.wait()
    except NotApproved as refusal:
        return refusal


def reason(ruling: Ruling) -> str:
    """What to tell the model about a tool call that will not run."""
    return (ruling.note or "") if isinstance(ruling, Decision | EscalationRejected) else f"Not approved. {ruling}."
