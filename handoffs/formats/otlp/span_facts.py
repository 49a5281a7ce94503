"""What one span says, in terms that every framework shares. Facts are small: a payload is only referred to."""

from collections.abc import Iterator
from enum import IntEnum
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from handoffs.formats.otlp.spans import Span, mapping, parsed, string
from handoffs.protocol.json_values import brief, clean, dump, is_deeper

USER = "user"

_LONGEST_TASK = 2000
_DEEPEST_VALUE = 90
_CANCELLATIONS = {"CancelledError", "GeneratorExit", "KeyboardInterrupt"}
_TASK_FIELDS = (
    *("task", "task_description", "objective", "request", "instructions", "prompt", "question", "input"),
    *("query", "topic", "goal", "description", "message", "reason"),
)


class Kind(IntEnum):
    OTHER = 0
    AGENT = 1
    """One turn of an agent, or one run of a graph's node."""
    GROUP = 2
    """A graph, a crew or a team: the agents in it hand over to each other."""
    MODEL = 3
    TOOL = 4
    STEP = 5
    """One round of an agent's loop. If the last one fails, so has the agent."""
    REQUEST = 6
    """The user's request, where it is a span of its own."""
    END = 7
    """A team whose turns are traces of their own has stopped."""


class Ending(IntEnum):
    DONE = 0
    OPEN = 1
    FAILED = 2
    CANCELLED = 3
    PAUSED = 4


class Value(Struct, omit_defaults=True):
    """A payload, a result or a text. Once its span has been read it has no `data`, which is found again by `digest`."""

    data: Any = None
    digest: str = ""
    record: str = ""
    preview: str = ""
    partial: bool = False
    """The span holds only part of it."""
    field: str | None = None
    """It is really an object with this one field, whose name the instrumentor left out."""

    @staticmethod
    def digest_of(data: Any) -> str:
        return _digest_of_json(dump(data))


class Transfer(Struct, omit_defaults=True):
    """An agent passed control on."""

    target: str | None
    """None if the span does not say. It is then whoever runs next."""
    arguments: Value | None = None
    task: Value | None = None
    tentative: bool = False
    """It may be only a word, such as a key of a path map. It counts if an agent of that name runs next."""
    separate: bool = False
    """The target runs once for this transfer alone, beside any other runs of it."""
    refused: bool = False
    """The framework answered that there is no such agent."""
    delegates: bool = False
    """The target was to work for its source, and return."""
    remark: str | None = None


class SpanFacts(Struct, omit_defaults=True):
    id: str
    start: int
    end: int
    record: str
    parent: str | None = None
    kind: Kind = Kind.OTHER
    name: str | None = None
    """Of the agent, the tool or the model, or else of the span."""
    ending: Ending = Ending.DONE
    error: str | None = None
    conversation: str | None = None
    title: str | None = None
    """What to call the run."""
    agent: str | None = None
    """Whose call this is, for showing that agent at work before its own span arrives."""

    input: Value | None = None
    output: Value | None = None
    request: Value | None = None
    """What was asked, in words."""
    task: Value | None = None
    """The work that the framework says this agent was given."""
    usage: dict[str, float] = {}
    provider: str | None = None
    call_id: str | None = None

    transfers: list[Transfer] = []
    delegate: str | None = None
    """The agent that this tool runs, which may have no span or no name of its own."""
    sources: list[str] = []
    """The names of the agents that this one is said to follow."""
    links: list[str] = []
    """Spans of the agents that this one is said to follow."""
    step: int | None = None
    """In a graph that runs in steps. Such a node is given the whole state, whoever wrote it."""
    batch: str | None = None
    """The same for turns that were started together."""
    separate: int | None = None
    """Which of the step's separate transfers it runs for."""
    attempt_of: str | None = None
    """The same when the framework retries this turn, or resumes it after a pause."""
    edges: list[tuple[str, str]] = []
    """Of a group: those that may be taken, or some of them."""
    in_order: bool = False
    """Of a group: control passes from each to the next, whosever output they read."""
    resumes: bool = False
    """Of a group: it goes on from the trace before, with no new request."""
    stopped_loop: bool = False
    """Of a group: its error is that it ran for too many steps."""
    team: str | None = None
    """Of a turn in a team that has no span, and whose turns may each be a trace."""

    trace: str | None = None
    """The trace that these facts belong to, if that is not their span's."""
    parts: list["SpanFacts"] = []
    """More facts from the same span."""
    internal: bool = False
    """The framework's own traffic. A trace with nothing else in it is not a run."""
    notes: dict[str, Any] = {}
    """Anything small that the framework's `arrange` needs."""

    may_be_delegate: bool = False
    """Its instrumentor may have lost the nesting, so it can be the delegate of any tool call that it ran within."""

    # Filled in for every framework.
    framework: str = ""
    is_client: bool = False
    remote_parent: bool = False
    watched: bool = False
    assumed: bool = False
    """No span says this: it follows from others."""
    service: str | None = None
    release: str | None = None

    def values(self) -> Iterator[Value]:
        values = [self.input, self.output, self.request, self.task]
        for transfer in self.transfers:
            values += transfer.arguments, transfer.task
        return filter(None, values)


def facts_of(span: Span, kind: Kind = Kind.OTHER, name: str | None = None) -> SpanFacts:
    """What any span says: where and when it ran, and how it ended."""
    ending, error = Ending.DONE, None
    if span.failed:
        exception, message = span.exception()
        said = f"{exception}: {message}" if exception and message else span.status_message or exception or message
        cancelled = exception in _CANCELLATIONS
        ending, error = (Ending.CANCELLED, None) if cancelled else (Ending.FAILED, brief(said.strip(), 1000))
    return SpanFacts(
        span.span_id,
        span.start,
        span.end,
        span.key,
        span.parent_span_id,
        kind,
        identifier(name or span.name),
        ending,
        error or ("It ended in an error." if ending is Ending.FAILED else None),
        identifier(span.text("gen_ai.conversation.id", "session.id")),
    )


def assumed(beside: SpanFacts, id: str, kind: Kind, name: str | None, parent: str | None) -> SpanFacts:
    """Facts for a span that has not arrived, or that the framework never sends."""
    return SpanFacts(
        id,
        beside.start,
        beside.end,
        beside.record,
        parent,
        kind,
        name,
        Ending.OPEN,
        conversation=beside.conversation,
        framework=beside.framework,
        assumed=True,
    )


def value(data: Any, *, partial: bool = False) -> Value | None:
    return None if data is None else Value(data, partial=partial)


def content(raw: Any) -> Value | None:
    """An attribute that is JSON, JSON in a string, or plain text. JSON that does not parse was cut short."""
    if not isinstance(raw, str) or not raw.startswith(("{", "[", '"')):
        return value(raw)
    data = parsed(raw)
    return Value(raw, partial=raw.startswith(('{"', '[{"', '["'))) if data is None else Value(data)


def words(text: Any) -> Value | None:
    return Value(brief(text, _LONGEST_TASK)) if isinstance(text, str) and (text := text.strip()) else None


def task_in(arguments: Value | None) -> Value | None:
    """What a tool call or a state asks for, if it says so in words."""
    if arguments is None or (arguments.partial and str(arguments.data).startswith(("{", "["))):
        return None
    fields = mapping(arguments.data)
    return words(string(arguments.data) or next(filter(None, (string(fields.get(key)) for key in _TASK_FIELDS)), None))


def transfer(target: Any, arguments: Value | None = None, *, naming: str | None = None) -> Transfer:
    """`naming` is the argument that only names the target. With no other, the arguments say nothing."""
    if arguments and isinstance(arguments.data, dict) and not arguments.data.keys() - {naming}:
        arguments = None
    return Transfer(identifier(string(target)), arguments, task_in(arguments))


def detach(facts: SpanFacts, contents: dict[str, Any]) -> None:
    """Move the data of its values to `contents`, under their digests."""
    for each in facts.values():
        if not each.digest:
            text = dump(each.data)
            if is_deeper(each.data, text, _DEEPEST_VALUE):
                each.data, each.partial = text, True
            each.digest, each.record = _digest_of_json(text), facts.record
            if each is facts.request or each is facts.task:
                each.preview = brief(_on_one_line(each.data[:200]), 100)
            contents[each.digest], each.data = each.data, None


def _on_one_line(text: str) -> str:
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def _digest_of_json(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def identifier(text: str | None) -> str | None:
    """The text as the name of an agent or a run, changed only if the protocol would refuse it."""
    if not text or not (text := clean(text).strip()):
        return None
    if text in (".", "..") or text.startswith("transom:"):
        text = f"_{text}"
    return text if len(text) <= 200 else f"{text[:179]}…{digest(text)}"


def group_of(run: str) -> str:
    """The group of the records that belong to a conversation and to none of its traces."""
    return digest(run)


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=10).hexdigest()
