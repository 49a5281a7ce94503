"""A model's input or output as a conversation of bounded size."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from handoffs.protocol.json_values import Json, brief, clean, dump, fingerprint

_MOST_TOOL_CALLS, _SHORTEST = 8, 300
_TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass(frozen=True, slots=True)
class Message:
    speaker: str
    text: str
    tool_calls: list[tuple[str, str]]
    """The name and the arguments of each."""
    left_out_before: int = 0
    """How many messages between the one before and this are not shown."""


def as_messages(value: Any) -> list[Json] | None:
    """None for a value that is not a message or a list of them."""
    listed = [value] if isinstance(value, dict) else value
    is_conversation = isinstance(listed, list) and all(isinstance(each, dict) and "role" in each for each in listed)
    return listed if is_conversation and listed else None


def split_off_new(messages: list[Json], earlier_call: list[Json]) -> tuple[list[Json], list[Json]]:
    """The new messages, and those that the earlier call already had. Agents also trim and rewrite their history."""
    seen = Counter(map(_identity, earlier_call))
    new: list[Json] = []
    old: list[Json] = []
    for message in messages:
        identity = _identity(message)
        (old if seen[identity] > 0 else new).append(message)
        seen[identity] -= 1
    return new, old


def shorten(messages: list[Json], most: int, letters: int) -> list[Message]:
    """The first, which is usually the instructions, and the last few, with about `letters` of text between them."""
    left_out = max(len(messages) - most, 0)
    kept = messages[:1] + messages[1 + left_out :]
    length = max(letters // max(len(kept), 1), _SHORTEST)
    return [_shortened(each, length, left_out if place == 1 else 0) for place, each in enumerate(kept)]


def _shortened(message: Json, length: int, left_out_before: int) -> Message:
    name, calls = message.get("name"), _tool_calls(message)
    speaker = brief(message["role"], 40) + (f" ({brief(name, 60)})" if name else "")
    shown = [
        (brief(tool, 100), _ends(arguments, length // len(calls) + 60)) for tool, arguments in calls[:_MOST_TOOL_CALLS]
    ]
    if len(calls) > len(shown):
        shown.append((f"{len(calls) - len(shown):,} more", ""))
    return Message(speaker, _ends(_text(message.get("content")), length), shown, left_out_before)


def _ends(text: str, length: int) -> str:
    """A prompt's instructions are at its start, and its question is often at its end."""
    if len(text) <= length + 60:
        return clean(text)
    head, tail = length * 2 // 3, length // 3
    return clean(f"{text[:head]}\n… {len(text) - head - tail:,} characters left out …\n{text[-tail:]}")


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict) and content.get("type") in _TEXT_PARTS and "text" in content:
        return _text(content["text"])
    return "" if content is None else brief(content, 2**31)


def _tool_calls(message: Json) -> list[tuple[Any, str]]:
    """In Transom's shape, or in OpenAI's."""
    calls = message.get("toolCalls") or message.get("tool_calls")
    named = (each.get("function", each) for each in calls if isinstance(each, dict)) if isinstance(calls, list) else ()
    return [(each.get("name") or "a tool", _text(each.get("arguments"))) for each in named if isinstance(each, dict)]


def _identity(message: Json) -> str:
    """A reply comes back in the next prompt with other ids, names and spacing of its arguments."""
    return fingerprint(
        [message["role"], _text(message.get("content")), [dump(name) for name, _ in _tool_calls(message)]]
    )
