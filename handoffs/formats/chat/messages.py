"""One message of a transcript, as OpenAI's API, AutoGen, Magentic-One, Swarm and their like write it."""

import json
import re
from typing import Any, NamedTuple

from handoffs.formats.lenient_json import LONGEST_TEXT, fields, moment, name, objects, text
from handoffs.protocol.json_values import Json, brief

USER = "user"

_SPEAKERS = ("name", "sender", "source", "role")
_CONTENTS = ("content", "text", "parts", "tool_calls", "function_call")
_ADDRESSED = re.compile(r".+?\(\s*->(.*)\)")
_BOILERPLATE = re.compile(r"Transferred to .{1,200}, adopting the role of ")


class Call(NamedTuple):
    id: str
    tool: str
    arguments: str


class Answer(NamedTuple):
    id: str
    tool: str | None
    text: str
    failed: bool


class Message(NamedTuple):
    speaker: str | None
    """None for what a tool returned, which belongs to its caller, and for the system's instructions."""
    text: str
    at: int | None
    calls: list[Call]
    answers: list[Answer]
    target: str | None
    """Whom it hands over to."""
    delegates: bool = False
    """The speaker stays in charge, as Magentic-One's orchestrator does."""

    @property
    def request(self) -> str | None:
        return None if self.answers or _BOILERPLATE.match(self.text) else self.text.strip() or None


def recognises(item: Any) -> bool:
    if not isinstance(item, dict) or "event" in item or "packetId" in item:
        return False
    says = any(key in item for key in _CONTENTS) or item.get("type") == "HandoffMessage"
    return says and name(*map(item.get, _SPEAKERS)) is not None


def read_message(item: Json) -> Message:
    content = next((item[key] for key in ("content", "text", "parts") if item.get(key) is not None), None)
    at = moment(*(item[key] for key in ("timestamp", "created_at", "createdAt", "time") if key in item))
    role, parts = str(item.get("role")).lower(), objects(content)
    said = brief(_text(content), LONGEST_TEXT)
    if role in ("tool", "function"):
        tool = name(item.get("tool_name"), item.get("name"))
        answers = [Answer(name(item.get("tool_call_id")) or "", tool, said, item.get("is_error") is True)]
    else:
        answers = [answer for part in parts if (answer := _answer(part))]
    if answers and (role in ("tool", "function") or len(answers) == len(parts)):
        target = next(filter(None, (_transfer(each.text) for each in answers)), None)
        return Message(None, "\n".join(each.text for each in answers)[:LONGEST_TEXT], at, [], answers, _person(target))

    speaker = name(*map(item.get, _SPEAKERS))
    if role in ("system", "developer") and name(*map(item.get, _SPEAKERS[:-1])) is None:
        return Message(None, said, at, [], [], None)
    target, delegates = None, False
    if speaker and (addressed := _ADDRESSED.fullmatch(speaker)):
        target, delegates = name(addressed[1]), True
    if item.get("type", "HandoffMessage") == "HandoffMessage" and "source" in item:
        target = name(item.get("target")) or target
    asked = [*objects(item.get("tool_calls")), *objects([item.get("function_call")]), *parts]
    calls = [call for each in asked if (call := _call(each))]
    return Message(_person(speaker), said, at, calls, answers, _person(target), delegates)


def _person(speaker: str | None) -> str | None:
    """A target is read like a speaker, or it would never be seen to answer."""
    if speaker and speaker.endswith(")"):
        speaker = name(speaker.partition("(")[0]) or speaker
    return USER if speaker == "human" else speaker


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_part, content)))
    return text(content, LONGEST_TEXT) or ""


def _part(part: Any) -> str | None:
    if not isinstance(part, dict):
        return text(part, LONGEST_TEXT)
    if _call(part) or _is_answer(part):
        return None
    said = next((part[key] for key in ("text", "content", "refusal") if isinstance(part.get(key), str)), None)
    return f"[{name(part.get('type')) or 'attachment'}]" if said is None else said


def _call(part: Json) -> Call | None:
    function = fields(part.get("function")) or part
    tool = name(function.get("name"))
    if tool is None or not ("arguments" in function or "input" in function or function is not part):
        return None
    arguments = function.get("arguments", function.get("input"))
    return Call(name(part.get("id")) or "", tool, text(arguments, 500) or "")


def _is_answer(part: Json) -> bool:
    return "tool_use_id" in part or ("call_id" in part and "arguments" not in part)


def _answer(part: Json) -> Answer | None:
    if not _is_answer(part):
        return None
    call, said = name(part.get("tool_use_id"), part.get("call_id")), brief(_text(part.get("content")), LONGEST_TEXT)
    return Answer(call or "", name(part.get("name")), said, part.get("is_error") is True)


def _transfer(result: str) -> str | None:
    """Swarm's tool result for a handoff."""
    try:
        found = fields(json.loads(result)) if len(result) < 1000 and result.count("[") < 20 else {}
    except ValueError:
        return None
    return name(found["assistant"]) if found.keys() == {"assistant"} and isinstance(found["assistant"], str) else None
