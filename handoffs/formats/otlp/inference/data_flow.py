"""Whether one turn read what another wrote, which tells the branches of a graph apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.inference.turns import Turn
from handoffs.formats.otlp.span_facts import Kind, Value, digest

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\[nrt]")
_BOOKKEEPING = {
    "type",
    "id",
    "role",
    "name",
    "response_metadata",
    "usage_metadata",
    "additional_kwargs",
    "tool_call_id",
}
_CALLS_READ = 4
_MOST_TEXTS = 2_000
_MOST_PHRASES = 40
_LONGEST_TEXT = 200_000
_SHORTEST_PHRASE = 3
_LONGEST_PHRASE = 80


class DataFlow:
    """Answers are kept in `known`, so that inferring a trace again reads no span twice."""

    def __init__(self, contents: Contents, known: dict[str, bool]) -> None:
        self._contents, self._before = contents, known
        self.known: dict[str, bool] = {}
        self._used: dict[tuple[Turn, bool], str] = {}
        self._written: dict[Turn, set[str]] = {}

    def read(self, turn: Turn, writer: Turn, rivals: Sequence[Turn] = (), *, in_request: bool = False) -> bool:
        """Something that one of its rivals wrote too says nothing. `in_request` leaves a conversation's history out."""
        if writer.output is None:
            return False
        others = [each for each in rivals[:16] if each.name != writer.name]
        evidence = [each.record for each in turn.calls[:_CALLS_READ]], _digests(turn), _digests(writer), in_request

        def find() -> bool:
            phrases = self._phrases(writer).difference(*map(self._phrases, others))
            return any(phrase in self._text_used(turn, in_request) for phrase in phrases)

        return self._remembered(digest(evidence, [_digests(each) for each in others]), find)

    def is_traceable(self, writer: Turn) -> bool:
        """Whether it wrote anything by which its readers could be told."""
        return self._remembered(digest(_digests(writer)), lambda: bool(self._phrases(writer)))

    def _remembered(self, key: str, find: Callable[[], bool]) -> bool:
        if key not in self.known:
            self.known[key] = self._before[key] if key in self._before else find()
        return self.known[key]

    def _phrases(self, writer: Turn) -> set[str]:
        """What it added to a state that it may have returned whole."""
        if writer not in self._written:
            given = set(self._texts(writer.input)) if writer.step is not None else set()
            written = (text for text in self._texts(writer.output) if text not in given)
            phrases = (_words(text[: _LONGEST_PHRASE * 2])[:_LONGEST_PHRASE] for text in written)
            self._written[writer] = set(islice((p for p in phrases if len(p) >= _SHORTEST_PHRASE + 2), _MOST_PHRASES))
        return self._written[writer]

    def _text_used(self, turn: Turn, in_request: bool) -> str:
        """A node is given the whole state, so only what it then put in a call or a result shows what it read."""
        if (turn, in_request) not in self._used:
            texts = list(self._texts(turn.request if turn.step is None else None))
            if turn.step is not None:
                given = set(self._texts(turn.input))
                texts += (text for text in self._texts(turn.output) if text not in given)
            else:
                texts += self._texts(None if in_request and turn.request else turn.input)
            first = turn.children[0].calls[:1] if turn.children and not turn.calls else []
            for call in [] if in_request else turn.calls[:_CALLS_READ] + first:
                texts += _texts(self._contents.prompt(call)) if call.kind is Kind.MODEL else self._texts(call.input)
            self._used[turn, in_request] = _words(" ".join(texts)[-_LONGEST_TEXT:])
        return self._used[turn, in_request]

    def _texts(self, value: Value | None) -> Iterator[str]:
        return _texts(self._contents.get(value) if value else None)


def _digests(turn: Turn) -> list[str | None]:
    return [each.digest if each else None for each in (turn.input, turn.output, turn.request)]


def _texts(data: Any) -> Iterator[str]:
    stack, seen = [data], 0
    while stack and (seen := seen + 1) < _MOST_TEXTS:
        match stack.pop():
            case dict(fields):
                is_message = "content" in fields or "kwargs" in fields or "data" in fields
                stack += (each for key, each in fields.items() if not (is_message and key in _BOOKKEEPING))
            case list(items):
                stack += items
            case bool() | None:
                pass
            case found:
                yield str(found)


def _words(text: str) -> str:
    """A prompt may quote a value with other punctuation, or escaped."""
    return f" {' '.join(_WORD.findall(_ESCAPE.sub(' ', text)))} "
