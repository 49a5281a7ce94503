"""LangGraph's interrupts, and LangChain's human-in-the-loop middleware, decided in Transom's inbox."""

from __future__ import annotations

import itertools
import re
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import is_invalid_resume
from langgraph.types import Command
from pydantic import ValidationError

from ._approvals import BaseApprovals, Ruling
from ._asking import Question
from ._background import awaiting, blocking
from ._langgraph_pauses import Ask
from ._langgraph_thread import Graph, Stop, Thread

__all__ = ["Approvals"]

_INNER_NODE = re.compile(r"tools|agent|model|(pre|post)_model_hook|.*\.(before|after)_(agent|model)")


class Approvals(BaseApprovals):
    """Runs a graph to its end, putting each interrupt to a person. The graph needs a checkpointer."""

    def invoke(self, graph: Graph, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """As `graph.invoke`. With `None` as the input, it takes up a thread that was left waiting."""
        latest = _latest(config)
        if input is None:
            # LangGraph takes None as leave to pass a breakpoint.
            blocking(self._command(graph, config, Thread.read(graph, config, options).breakpoints()))
        result = graph.invoke(input, config, **options)
        while command := self._resume(graph, latest, options):
            try:
                result = graph.invoke(command, latest, **options)
            except ValidationError as error:
                if not is_invalid_resume(error):
                    raise
        return result

    async def ainvoke(self, graph: Graph, input: Any, config: RunnableConfig, **options: Any) -> Any:
        """As `graph.ainvoke`."""
        latest = _latest(config)
        if input is None:
            await awaiting(self._command(graph, config, (await Thread.aread(graph, config, options)).breakpoints()))
        result = await graph.ainvoke(input, config, **options)
        while command := await self._aresume(graph, latest, options):
            try:
                result = await graph.ainvoke(command, latest, **options)
            except ValidationError as error:
                if not is_invalid_resume(error):
                    raise
        return result

    def resume(self, graph: Graph, config: RunnableConfig) -> Command[Any] | None:
        """Wait for decisions on the thread's interrupts, and return the input that resumes it; None if it has none."""
        return self._resume(graph, config, {})

    async def aresume(self, graph: Graph, config: RunnableConfig) -> Command[Any] | None:
        """`resume` for asyncio."""
        return await self._aresume(graph, config, {})

    def _resume(self, graph: Graph, config: RunnableConfig, options: Mapping[str, Any]) -> Command[Any] | None:
        stops = Thread.read(graph, config, options).stops()
        return None if stops is None else blocking(self._command(graph, config, stops))

    async def _aresume(self, graph: Graph, config: RunnableConfig, options: Mapping[str, Any]) -> Command[Any] | None:
        stops = (await Thread.aread(graph, config, options)).stops()
        return None if stops is None else await awaiting(self._command(graph, config, stops))

    def _command(
        self, graph: Graph, config: RunnableConfig, stops: Sequence[Stop]
    ) -> Coroutine[Any, Any, Command[Any]]:
        """The questions are made here, in the caller's thread, where its redact hook expects to run."""
        run_id = _conversation(config)

        def question(stop: Stop, n: int, ask: Ask, attempt: str = "") -> Question:
            text = f"{ask.text}\n\nAn earlier answer was not valid. {stop.problem}" if stop.problem else ask.text
            key = f"{stop.key}/{n}{attempt}"
            return self._question(run_id, _agent(graph, stop.node), key, text, ask.proposal, ask.allow, ask.schema)

        asks = [(stop, n, ask) for stop in stops for n, ask in enumerate(stop.pause.asks)]
        questions = [question(*each) for each in asks]

        async def decide() -> Command[Any]:
            if any(stop.problem for stop in stops):
                tried = await self._tried(run_id)
                for place, each in enumerate(asks):
                    attempts = (question(*each, f"/{attempt}") for attempt in itertools.count())
                    while each[0].problem and questions[place].id in tried:
                        questions[place] = next(attempts)
            rulings = await self._rulings(questions)
            self._given.update(q.id for q, (stop, _, _) in zip(questions, asks, strict=True) if stop.problem)
            return _answers(stops, iter(rulings))

        return decide()

    async def _tried(self, run_id: str) -> set[str]:
        """The answers that the graph was given. Transom notes that only for a token with the agent role."""
        asked = await self._asked(run_id)
        answered = (each for each in asked if each["state"] in ("approved", "answered"))
        return {each["escalationId"] for each in answered if each["collected"] or each["escalationId"] in self._given}

    @cached_property
    def _given(self) -> set[str]:
        return set()


def _answers(stops: Sequence[Stop], rulings: Iterator[Ruling]) -> Command[Any]:
    values = [stop.pause.combine([ask.reply(next(rulings)) for ask in stop.pause.asks]) for stop in stops]
    return Command(resume={stop.key: value for stop, value in zip(stops, values, strict=True) if stop.takes_value})


def _latest(config: RunnableConfig) -> RunnableConfig:
    """The thread as it stands, although the first call may have replayed it from an earlier checkpoint."""
    configurable = config.get("configurable", {})
    if "thread_id" not in configurable:
        raise ValueError('Approvals need a checkpointer and a config such as {"configurable": {"thread_id": ...}}')
    return {**config, "configurable": {name: value for name, value in configurable.items() if name != "checkpoint_id"}}


def _conversation(config: RunnableConfig) -> str:
    """The id that OpenInference gives the graph's spans as `session.id`."""
    metadata = config.get("metadata") or {}
    named = metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id")
    return str(named or config["configurable"]["thread_id"])


def _agent(graph: Graph, node: str) -> str:
    """The node, unless it is one of the inner parts of a graph that is itself the agent."""
    return graph.get_name() if _INNER_NODE.fullmatch(node) else node
