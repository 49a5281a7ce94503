"""What one span says, in terms that every framework shares.

A *spell* is one stretch of one agent's work. An *act* is something done during a spell. A framework's module turns a
span into a `Reading` without looking at any other span; joining them up is left to `gathering` and `placing`.
"""

from enum import IntEnum
from hashlib import blake2b

from msgspec import Struct

from handoffs.formats.otlp.spans import Span, mapping, parsed, string

USER = "user"

LONGEST_TEXT = 20_000
"""Longer prompts and answers are cut here. The span's record keeps all of them."""

_CANCELLATIONS = {"CancelledError", "GeneratorExit", "KeyboardInterrupt"}
_TASK_ARGUMENTS = ("task", "task_description", "objective", "request", "instructions", "prompt", "question", "input")
_REASON_ARGUMENTS = ("query", "description", "message", "reason")


class Role(IntEnum):
    """What it takes for a spell to be shown as an agent's."""

    AGENT = 0
    """Nothing: the framework calls it one."""
    PERSON = 1
    """The person's own message."""
    NODE = 2
    """A step of a graph. It must use a model, take part in a handoff or fail."""
    INNER_NODE = 3
    """A step of a graph that is itself a step. It must hold an agent or take part in a handoff."""
    TOOL_NODE = 4
    """Never: it runs tools for the step before it."""
    GRAPH = 5
    """A whole graph. It must turn out to be one agent's loop."""


class Ending(IntEnum):
    OPEN = 0
    DONE = 1
    FAILED = 2
    CANCELLED = 3
    PAUSED = 4


class Sighting(Struct, frozen=True, omit_defaults=True):
    """What one span tells of a spell. An open sighting comes from a span inside the spell, before its own arrives."""

    spell: str
    record: str
    agent: str | None
    start: int
    end: int
    role: Role = Role.AGENT
    ending: Ending = Ending.OPEN
    error: str | None = None
    conversation: str | None = None
    parent: str | None = None
    """The span from which to look upward for the spell that called this one."""
    inside: str | None = None
    """That spell, where the span names it."""
    holds_agent: bool = False
    in_team: bool = False
    """It takes turns with others, so starting again is not being called again."""
    sent: bool = False
    """It was started for one piece of work, beside any other spells of the same agent."""
    step: int | None = None
    task: str | None = None
    """An id that is the same when the spell is resumed after a pause."""
    prompt: str | None = None
    answer: str | None = None


class Kind(IntEnum):
    DETAIL = 0
    """Arguments or a result, for the act with the same id."""
    MODEL = 1
    TOOL = 2
    TRANSFER = 3
    FAULT = 4
    """An error that ends the spell unless the agent goes on to call its model again."""


class Proof(IntEnum):
    """How sure a transfer is."""

    STATED = 0
    REPEATED = 1
    """It may be a second report of a stated transfer to the same target."""
    POSSIBLE = 2
    """A tool call that was a transfer if the spell ended with it and another agent took over."""


class Act(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    id: str
    """Acts of one spell that share an id are one act, told by several spans. The highest rank has the last word."""
    record: str
    start: int
    end: int
    rank: int = 0
    name: str | None = None
    """The tool, or the target of a transfer."""
    input: str | None = None
    output: str | None = None
    error: str | None = None
    tokens: int = 0
    paused: bool = False
    call: str | None = None
    """The arguments of the one tool call that a model asked for."""
    count: int = 1
    proof: Proof = Proof.STATED
    crosses_traces: bool = False
    may_nest: bool = False
    """The target of this transfer may run inside its source's span."""
    remark: str | None = None


class Reading(Struct):
    sightings: list[Sighting] = []
    acts: list[Act] = []
    host: str | None = None
    """The spell that this span's acts, and the spans under it, belong to. Without one, look further up."""
    above: str | None = None
    """Where to look, if not at the span's parent."""
    agent: str | None = None
    """Whose acts these are, for showing them before that agent's own span arrives."""
    conversation: str | None = None
    title: str | None = None
    plumbing: bool = False
    """The framework's own traffic. A trace with nothing else in it is not a run."""
    ends_conversation: bool = False


def agent_reading(span: Span, agent: str | None, conversation: str | None, *, in_team: bool = False) -> Reading:
    """The reading of a span that is one spell of an agent."""
    ending, error = outcome(span)
    sighting = Sighting(
        span.key,
        span.key,
        identifier(agent),
        span.start,
        span.end,
        ending=ending,
        error=error,
        conversation=conversation,
        parent=span.parent,
        in_team=in_team,
    )
    return Reading([sighting], host=span.key, conversation=conversation)


def tool_act(span: Span, name: str | None, arguments: str | None, result: str | None, *, paused: bool = False) -> Act:
    error = outcome(span)[1] or clip(span.text("error.type"), 200)
    return Act(
        Kind.TOOL,
        span.span_id,
        span.key,
        span.start,
        span.end,
        name=clip(name or span.name, 200) or "tool",
        input=clip(arguments, 4000),
        output=clip(result, 2000),
        error=None if paused else error,
        paused=paused,
    )


def model_act(span: Span, prompt: str | None, answer: str | None, tokens: int) -> Act:
    return Act(
        Kind.MODEL, span.span_id, span.key, span.start, span.end, input=clip(prompt), output=clip(answer), tokens=tokens
    )


def transfer_act(span: Span, target: str | None, arguments: str | None = None) -> Act:
    name, arguments = identifier(target), clip(arguments, 4000)
    return Act(Kind.TRANSFER, span.span_id, span.key, span.start, span.end, name=name, input=arguments)


def outcome(span: Span) -> tuple[Ending, str | None]:
    if not span.failed:
        return Ending.DONE, None
    kind, message = span.exception()
    if kind in _CANCELLATIONS:
        return Ending.CANCELLED, None
    error = f"{kind}: {message}" if kind and message else span.status_message or kind or message
    return Ending.FAILED, clip(error, 1000) or "It ended in an error."


def request_in(arguments: str | None) -> str | None:
    """What a tool call asks for, if one of its arguments says so in words."""
    if not arguments:
        return None
    value = parsed(arguments)
    if value is None:
        return None if arguments.startswith(("{", "[")) else arguments
    named = (string(mapping(value).get(name)) for name in (*_TASK_ARGUMENTS, *_REASON_ARGUMENTS))
    return string(value) or next(filter(None, named), None)


def clip(text: str | None, limit: int = LONGEST_TEXT) -> str | None:
    text = text and text.strip()
    if not text:
        return None
    return text if len(text) <= limit else text[: limit - 1] + "…"


def identifier(text: str | None) -> str | None:
    """The text as the name of an agent or a run, changed only if the protocol would refuse it."""
    if not text:
        return None
    if text in (".", "..") or text.startswith("transom:"):
        text = f"_{text}"
    return text if len(text) <= 200 else f"{text[:179]}…{digest(text)}"


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=10).hexdigest()
