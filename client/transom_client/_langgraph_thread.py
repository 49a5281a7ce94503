"""Where a LangGraph thread waits: its interrupts and its breakpoints, in the graph and in its subgraphs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from ._langgraph_pauses import Pause, at_breakpoint, at_interrupt

Graph = Pregel[Any, Any, Any, Any]
_BREAKPOINTS = ("interrupt_before", "interrupt_after")
_INVALID = re.compile(r"\d+ validation errors? for ")
# Pydantic quotes the input, which may hold what a redact hook hid.
_PYDANTIC_ASIDE = re.compile(r" \[type=.*|For further information visit \S+")


@dataclass(frozen=True)
class Stop:
    """A place at which a thread waits for a person."""

    key: str
    node: str
    pause: Pause
    takes_value: bool = True
    problem: str = ""
    """Why the answer that it was last given was not valid."""


@dataclass(frozen=True)
class _Level:
    """The graph, or one of its subgraphs that has started."""

    state: StateSnapshot
    before: Sequence[str]
    after: Sequence[str]

    @property
    def is_between_steps(self) -> bool:
        started = (
            task.interrupts or task.error or task.result is not None or _inner(task) for task in self.state.tasks
        )
        return bool(self.state.next) and not any(started)


@dataclass(frozen=True)
class Thread:
    levels: Sequence[_Level]
    previous: Mapping[int, StateSnapshot]
    """By level, where it may stand at an `interrupt_after`, the step before."""
    checkpoints: Sequence[CheckpointTuple | None]
    """Those of the levels in which a task has failed."""

    @classmethod
    def read(cls, graph: Graph, config: RunnableConfig, options: Mapping[str, Any]) -> Thread:
        levels = list(_levels(graph, graph.get_state(config, subgraphs=True), options))
        previous = {n: graph.get_state(earlier) for n, earlier in _steps_before(levels)}
        return cls(levels, previous, [_saver(graph, config).get_tuple(each) for each in _failed(levels)])

    @classmethod
    async def aread(cls, graph: Graph, config: RunnableConfig, options: Mapping[str, Any]) -> Thread:
        levels = list(_levels(graph, await graph.aget_state(config, subgraphs=True), options))
        previous = {n: await graph.aget_state(earlier) for n, earlier in _steps_before(levels)}
        return cls(levels, previous, [await _saver(graph, config).aget_tuple(each) for each in _failed(levels)])

    def stops(self) -> list[Stop] | None:
        """None if nothing waits. An empty list if the thread has all its answers, and only needs running again."""
        tasks, answered = self.levels[0].state.tasks, self._answered()
        waiting = {interrupt.id for interrupt in self.levels[0].state.interrupts}
        stops = self.breakpoints() + [
            Stop(interrupt.id, task.name, at_interrupt(interrupt), problem=_problem(task, interrupt))
            for task in tasks
            for interrupt in task.interrupts
            if interrupt.id in waiting - answered
        ]
        return stops if stops or waiting else None

    def breakpoints(self) -> list[Stop]:
        stops = []
        for n, level in enumerate(self.levels):
            state, done = level.state, self.previous[n].next if n in self.previous else ()
            if level.is_between_steps and (_names_any(level.before, state.next) or _names_any(level.after, done)):
                key = state.config["configurable"]["checkpoint_id"]
                stops.append(Stop(key, state.next[0], at_breakpoint(state.next, state.values), takes_value=False))
        return stops

    def _answered(self) -> set[str]:
        """A node that fails after its first interrupt still shows that one. Answered again, LangGraph would take the
        value for the node's next interrupt, which nobody has seen."""
        writes = (write for each in self.checkpoints if each for write in each.pending_writes or ())
        resumed = {task_id for task_id, channel, value in writes if channel == "__resume__" and value}
        answered = set()
        for level in self.levels:
            outer = level.state.config["configurable"].get("checkpoint_ns")
            for task in level.state.tasks:
                if task.error and task.id in resumed:
                    own = f"{task.name}:{task.id}"
                    answered.add(Interrupt.from_ns(None, f"{outer}|{own}" if outer else own).id)
        return answered


def _levels(graph: Any, state: StateSnapshot, options: Mapping[str, Any]) -> Iterator[_Level]:
    before, after = (options.get(name) or getattr(graph, f"{name}_nodes", ()) for name in _BREAKPOINTS)
    yield _Level(state, before, after)
    for task in state.tasks:
        if inner := _inner(task):
            subgraphs = dict(graph.get_subgraphs()) if isinstance(graph, Pregel) else {}
            yield from _levels(subgraphs.get(task.name), inner, {})


def _inner(task: PregelTask) -> StateSnapshot | None:
    return task.state if isinstance(task.state, StateSnapshot) and task.state.created_at else None


def _steps_before(levels: Sequence[_Level]) -> list[tuple[int, RunnableConfig]]:
    unsure = ((n, level.state) for n, level in enumerate(levels) if level.after and level.is_between_steps)
    return [(n, state.parent_config) for n, state in unsure if state.parent_config]


def _failed(levels: Sequence[_Level]) -> list[RunnableConfig]:
    return [level.state.config for level in levels if any(task.error for task in level.state.tasks)]


def _saver(graph: Graph, config: RunnableConfig) -> BaseCheckpointSaver[Any]:
    saver = config["configurable"].get("__pregel_checkpointer", graph.checkpointer)
    assert isinstance(saver, BaseCheckpointSaver)
    return saver


def _names_any(breakpoints: Sequence[str], nodes: Sequence[str]) -> bool:
    return any(breakpoints == "*" or node in breakpoints for node in nodes if node != "__start__")


def _problem(task: PregelTask, interrupt: Interrupt[Any]) -> str:
    error = str(task.error)
    if interrupt.response_schema is None or not _INVALID.match(error):
        return ""
    lines = [_PYDANTIC_ASIDE.sub("", line).strip() for line in error.splitlines()[1:]]
    return ": ".join(filter(None, lines)) or error
