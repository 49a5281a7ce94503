"""Showing a value so that what a person reads is what the agent will get.

Values are written as JSON, so that "900" is not 900. Characters that print nothing, or that reorder their neighbours,
are spelt out. Whatever is left out for length is marked where it was.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

WHOLE_CHARACTERS = 30_000
"""The longest proposal that a page shows whole, counted as compact JSON."""

ABSENT: Any = object()

_OUTLINE_TEXT, _OUTLINE_ITEMS, _OUTLINE_KEYS = 300, 10, 200
_LARGEST_SAFE_INTEGER = 2**53 - 1
# Python calls these printable, but they are blank or have no width: fillers, joiners and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_WORD_OR_ODDITY = re.compile(r"[^\W\d_]+|[^ -~]")
_GREEK_OR_CYRILLIC = re.compile("[\u0370-\u052f]")
_LINE_BREAK = re.compile(r"(\\\\)|\\n")

HIDDEN = "It has characters that are invisible or that reorder text. They are marked, and spelt as escapes."
MIXED = "It has a word that mixes alphabets, as a forged name or address might. The odd letters are marked."
HUGE = "It has a whole number over 2⁵³. It is exact here, but an agent in JavaScript would round it."


@dataclass(frozen=True)
class Shown:
    html: SafeString
    whole: bool
    cautions: tuple[str, ...]
    lines: int
    characters: int


@dataclass(frozen=True)
class Change:
    path: SafeString
    before: Shown | None
    after: Shown | None
    retyped: str
    """Such as "a number becomes text", or nothing."""


def is_hidden(character: str) -> bool:
    return not character.isprintable() or bool(_BLANK.match(character))


def spelt_out(text: str) -> str:
    """JSON text that means the same, with every hidden character as an escape. It survives a form."""
    return re.sub(r"[^\n -~]", lambda match: _escape(match[0]) if is_hidden(match[0]) else match[0], text)


def prose(text: str, length: int = 2_000) -> SafeString:
    """A question, a note or a name."""
    writer = _Writer()
    kept = re.sub("\r\n", "\n", text[:length])
    return mark_safe(writer.marked(kept, allowed="\n\t\ufe0f") + writer.gap(len(text) - length, "characters"))


def show(value: Any, most: int = WHOLE_CHARACTERS) -> Shown:
    """Past `most` characters, long texts and lists are shortened, so that the fields after them are still seen."""
    characters = len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    writer = _Writer(room=most if characters > most else None)
    html = writer.value(value, "")
    return Shown(mark_safe(html), writer.whole, tuple(writer.cautions), html.count("\n") + 1, characters)


def changes(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    """Every place at which two values differ, in type too."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            name = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
            yield from changes(before.get(key, ABSENT), after.get(key, ABSENT), f"{path}.{name}" if path else name)
    elif isinstance(before, list) and isinstance(after, list):
        start, tail = _shared(before, after), 0
        if len(before) != len(after):
            tail = _shared(before[start:][::-1], after[start:][::-1])
        old, new = (dict(enumerate(each[start : len(each) - tail], start)) for each in (before, after))
        for index in old | new:
            yield from changes(old.get(index, ABSENT), new.get(index, ABSENT), f"{path}[{index}]")
    elif type(before) is not type(after) or before != after:
        if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > _OUTLINE_TEXT:
            start = max(0, _shared(before, after) - 40)
            tail = max(0, _shared(before[start + 40 :][::-1], after[start + 40 :][::-1]) - 40)
            if start or tail:
                before, after = before[start : len(before) - tail], after[start : len(after) - tail]
                path = f"{path or 'proposal'}, the part from character {start + 1:,}"
        kinds = [_kind(each) for each in (before, after) if each is not ABSENT]
        retyped = " becomes ".join(kinds) if len(set(kinds)) == 2 else ""
        was, becomes = (None if each is ABSENT else show(each) for each in (before, after))
        yield Change(prose(path or "proposal", 300), was, becomes, retyped)


def _shared(one: Sequence[Any], other: Sequence[Any]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if repr(a) != repr(b)), min(len(one), len(other)))


def _kind(value: Any) -> str:
    names = {str: "text", bool: "true or false", int: "a number", float: "a number", list: "a list", dict: "an object"}
    return names.get(type(value), "null")


def _escape(character: str) -> str:
    return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]


class _Writer:
    def __init__(self, room: int | None = None) -> None:
        self.room = room
        self.whole = True
        self.cautions: dict[str, None] = {}

    def value(self, value: Any, indent: str) -> str:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict | list) and value:
            return self._members(value, indent)
        if isinstance(value, int) and abs(value) > _LARGEST_SAFE_INTEGER:
            self.cautions[HUGE] = None
        return f'<b class="literal">{self._spend(json.dumps(value))}</b>'

    def marked(self, text: str, allowed: str = "") -> str:
        def mark(character: str, mixed: bool) -> str:
            if is_hidden(character) and character not in allowed:
                self.cautions[HIDDEN], shown = None, _escape(character)
            elif mixed and _GREEK_OR_CYRILLIC.match(character):
                self.cautions[MIXED], shown = None, character
            else:
                return character
            return f'<mark title="U+{ord(character):04X} {unicodedata.name(character, "")}">{shown}</mark>'

        def check(match: re.Match[str]) -> str:
            if (word := match[0]).isascii() and word.isprintable():
                return word
            # The letter of an escape such as \n belongs to no word.
            letters = word[1:] if match.string[match.start() - 1 : match.start()] == "\\" else word
            mixed = any(letter.isascii() for letter in letters)
            return "".join(mark(character, mixed) for character in word)

        return _WORD_OR_ODDITY.sub(check, escape(text))

    def gap(self, count: int, what: str) -> str:
        if count <= 0:
            return ""
        self.whole = False
        return f'<i class="left-out">… {count:,} more {what} not shown</i>'

    def _text(self, text: str) -> str:
        kept = text if self.room is None else text[:_OUTLINE_TEXT]
        html = self.marked(self._spend(json.dumps(kept, ensure_ascii=False)))
        html, kind = (_LINE_BREAK.sub(lambda m: m[1] or "\\n\n", html), "lines") if "\n" in kept else (html, "string")
        # Isolated, so that right-to-left letters cannot change places with the key or the number beside them.
        return f'<bdi dir="ltr" class="{kind}">{html}</bdi>{self.gap(len(text) - len(kept), "characters")}'

    def _members(self, value: dict[str, Any] | list[Any], indent: str) -> str:
        is_object, inner, lines = isinstance(value, dict), indent + "  ", list[str]()
        most = None if self.room is None else _OUTLINE_KEYS if is_object else _OUTLINE_ITEMS
        for member in islice(value, most):
            # The outermost fields are always named, however much the earlier ones took.
            if self.room is not None and self.room <= 0 and indent:
                break
            key, item = (f"{self._text(member)}: ", value[member]) if isinstance(value, dict) else ("", member)
            lines.append(self._spend(inner) + key + self.value(item, inner))
        if len(lines) < len(value):
            lines.append(inner + self.gap(len(value) - len(lines), "fields" if is_object else "items"))
        opening, closing = "{}" if is_object else "[]"
        return opening + "\n" + ",\n".join(lines) + f"\n{indent}{closing}"

    def _spend(self, text: str) -> str:
        if self.room is not None:
            self.room -= len(text)
        return text
