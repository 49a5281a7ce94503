"""Calls to the model, which only transcripts tell of, and what went into any call and came out.

A transcript has a line for each block of an answer. All of them bear the answer's id, and its usage so far.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from handoffs.formats.adapter_state import AdapterState
from handoffs.formats.claude_code.entries import prose
from handoffs.formats.lenient_json import fields, name, objects
from handoffs.formats.records import Record
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json

_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_MOST_LINES = 100


class Conversation(Struct):
    """One agent's."""

    answering: str | None = None
    unanswered: list[str] = []
    """The keys of the lines that its next call is the first to see."""
    since: int | None = None


class ModelCall(Struct):
    inputs: list[str]
    started: int | None
    outputs: list[str] = []
    counts: list[int] = []


class ModelCalls:
    def __init__(self, notes: AdapterState, group: str) -> None:
        self._notes, self._group = notes, group

    def prefetch(self, records: Iterable[Record]) -> None:
        self._notes.fetch([self._key(answer) for record in records if (answer := _answer_id(record.body))])

    def take(self, record: Record, at: int, again: bool) -> Json | None:
        """The details of a `model.called` that replaces any earlier one with its `callId`."""
        line, key = record.body, f"{record.link or self._group}/conversation"
        if line.get("type") not in ("user", "assistant"):
            return None
        talk, answer = self._notes.get(key, Conversation) or Conversation(), _answer_id(line)
        self._notes.put(key, talk)
        if line["type"] == "user" and not again:
            talk.unanswered, talk.since = [*talk.unanswered[-_MOST_LINES:], record.key], at
        if answer is None:
            return None
        call = self._notes.get(self._key(answer), ModelCall)
        if call is None:
            call = ModelCall(talk.unanswered, talk.since)
            talk.answering, talk.unanswered, talk.since = answer, [], None
        if record.key not in call.outputs:
            if talk.answering != answer:
                # A copy, such as a compaction or a forked subagent makes.
                return None
            call.outputs = [*call.outputs[-_MOST_LINES:], record.key]
            counts = _counts(line)
            call.counts = list(map(max, counts, call.counts)) if counts and call.counts else counts or call.counts
            self._notes.put(self._key(answer), call)
        return {
            "callId": answer,
            "model": name(line["message"].get("model")),
            "startedAt": call.started and timestamps.iso(call.started),
            "usage": _usage(call.counts),
            "inputRecords": call.inputs,
            "outputRecords": call.outputs,
        }

    def _key(self, answer: str) -> str:
        return f"{self._group}/answer/{answer}"


def _answer_id(line: Json) -> str | None:
    """None for what Claude Code wrote in the model's name, and for what another session paid for."""
    message = fields(line.get("message"))
    model = message.get("model")
    if line.get("type") != "assistant" or model == "<synthetic>" or line.get("forkedFrom"):
        return None
    return name(message.get("id"), line.get("requestId"), line.get("uuid")) if model or _counts(line) else None


def _counts(line: Json) -> list[int]:
    usage = fields(line["message"].get("usage")) if isinstance(line.get("message"), dict) else {}
    counts = [each if type(each) is int and 0 < each < 2**53 else 0 for each in map(usage.get, _COUNTS)]
    return counts if any(counts) else []


def _usage(counts: list[int]) -> Json | None:
    if not counts:
        return None
    # Anthropic's input_tokens leaves out the cached ones, and Transom's includes them.
    uncached, read, written, output = counts
    cached = {"cacheReadTokens": read, "cacheWriteTokens": written}
    return {"inputTokens": uncached + read + written, "outputTokens": output, **cached}


def read_model_call(inputs: list[Record], outputs: list[Record]) -> tuple[Any, Any]:
    """The input is only what the model had not been sent before."""
    blocks: list[Json] = []
    for record in outputs:
        blocks += [block for block in _blocks(record.body) if block not in blocks]
    answer: Json = {"role": "assistant", "content": prose(blocks) or None}
    if uses := [block for block in blocks if block.get("type") == "tool_use"]:
        answer["toolCalls"] = [{"id": e.get("id"), "name": e.get("name"), "arguments": e.get("input")} for e in uses]
    return [message for record in inputs for message in _messages(record.body)] or None, [answer]


def read_tool_call(record: Record, call_id: str) -> tuple[Any, Any]:
    body = record.body
    if name(body.get("tool_use_id")) == call_id:
        return body.get("tool_input"), body.get("tool_response")
    for block in _blocks(body):
        if name(block.get("id")) == call_id:
            return block.get("input"), None
        if name(block.get("tool_use_id")) == call_id and block.get("is_error") is not True:
            return None, block.get("content")
    return None, None


def _messages(line: Json) -> Iterator[Json]:
    blocks = _blocks(line)
    for block in blocks:
        if block.get("type") == "tool_result":
            yield {"role": "tool", "content": prose(block.get("content")), "toolCallId": block.get("tool_use_id")}
    if said := prose(blocks):
        yield {"role": "user", "content": said}


def _blocks(line: Json) -> list[Json]:
    content = fields(line.get("message")).get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
