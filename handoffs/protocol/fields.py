"""The kinds of field that events and contracts are made of, and how leniently each is read."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeGuard, TypeVar

from pydantic import BeforeValidator, Field, PlainValidator, ValidationError, WithJsonSchema, WrapValidator
from pydantic.alias_generators import to_snake

from handoffs.protocol.json_values import Json, brief, clean

T = TypeVar("T")

MAX_NAME = 200
_CENTURY_MS = 100 * 365 * 86_400_000


def is_plain_name(value: object) -> TypeGuard[str]:
    return type(value) is str and 2 < len(value) <= MAX_NAME and value.isprintable()


def read_name(value: object) -> str:
    if is_plain_name(value):
        return value
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or value in (".", ".."):
        raise ValueError(f'must be text of 1 to {MAX_NAME} characters, other than "." and ".."')
    return clean(value)


def _text(value: object) -> str:
    # Pydantic's own str refuses half a surrogate pair, which a tool reading a binary file can produce.
    if not isinstance(value, str):
        raise ValueError("must be text")
    return value


def _label(value: object) -> str:
    return str(value) if type(value) in (int, float) else _text(value)


def _object(value: object) -> Json:
    if not isinstance(value, dict):
        raise ValueError("must be an object")
    return value


def _schema(value: object) -> object:
    return value if isinstance(value, bool) else _object(value)


_LOWER = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_UPPER = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_STRING = WithJsonSchema({"type": "string"})

Name = Annotated[str, PlainValidator(read_name), WithJsonSchema({"type": "string", "maxLength": MAX_NAME})]
Text = Annotated[str, PlainValidator(_text), _STRING]
Label = Annotated[str, PlainValidator(_label), _STRING]
"""Text that is often written as a number: a version, a key, an error code."""
Object = Annotated[Json, PlainValidator(_object), WithJsonSchema({"type": "object"})]
Schema = Annotated[Any, PlainValidator(_schema), WithJsonSchema({"type": ["object", "boolean"]})]
Flag = Annotated[bool, Field(strict=True)]
ListOf = Annotated[list[T], Field(fail_fast=True)]
"""Only the first mistake is reported, and a million would take gigabytes to collect."""


def _amount(value: object) -> object:
    if type(value) not in (int, float) or not 0 <= value < 2**63:  # type: ignore[operator]
        raise ValueError("must be a number, zero or more")
    return value


def _milliseconds(value: object) -> object:
    return min(_amount(value), _CENTURY_MS)  # type: ignore[call-overload]


_NUMBER = WithJsonSchema({"type": "number", "minimum": 0})
Amount = Annotated[float, PlainValidator(_amount), _NUMBER]
Milliseconds = Annotated[float, PlainValidator(_milliseconds), _NUMBER]

FinalStatus = Annotated[Literal["completed", "failed", "blocked", "cancelled"], _LOWER]
Status = Annotated[
    Literal[
        "pending",
        "assigned",
        "running",
        "waiting_on_children",
        "waiting_on_tool",
        "completed",
        "failed",
        "blocked",
        "cancelled",
    ],
    _LOWER,
]
VerdictName = Annotated[Literal["PASS", "WARN", "INCONCLUSIVE", "FAIL", "VIOLATION"], _UPPER]
DecisionName = Annotated[Literal["approve", "edit", "reject", "respond"], _LOWER]
DeadlineName = Annotated[Literal["ack", "work"], _LOWER]
OnViolation = Annotated[Literal["warn", "escalate", "reject"], _LOWER]
Reason = Annotated[Text, _UPPER]


def lenient(shape: type) -> WrapValidator:
    """Reads a TypedDict's fields in camelCase or snake_case, takes null as absent, and keeps unknown fields."""
    known = {spelling: name for name in shape.__annotations__ for spelling in (name, to_snake(name))}
    canonical = frozenset(shape.__annotations__)

    def read(value: object, validate: Callable[[Json], Json]) -> Json:
        if type(value) is dict and value.keys() <= canonical and None not in value.values():
            return validate(value)
        ours, theirs = {}, {}
        for key, field in _object(value).items():
            if key not in known:
                theirs[key] = field
            elif field is not None:
                ours[known[key]] = field
        return validate(ours) | theirs if theirs else validate(ours)

    return WrapValidator(read)


def explain(error: ValidationError, subject: str, root: str = "") -> str:
    """The first mistake, with its path, in a sentence."""
    problem = error.errors(include_url=False)[0]
    path = (root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])).lstrip(".")
    if problem["type"] == "missing":
        return f"{subject} needs {path}"
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be").replace("a valid ", "a ")
    rule = rule.replace("a integer", "a whole number")
    return f"{subject}: {path or 'it'} {rule}, not {brief([problem['input']], 62)[1:].removesuffix(']')}"
