"""The items of a JSON file of any size, each with its line, and a refusal in the place of each that is broken.

A file may be JSON Lines, indented documents one after another, an array, or an object that holds the array. A
streaming parser would stop at the first mistake, so this one hands each item to `json` and finds the next by itself.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import IO, Any, NamedTuple

from handoffs.formats import chat
from handoffs.formats.files import saved_traces
from handoffs.formats.otlp import FORMAT as OTLP
from handoffs.formats.otlp import RESOURCE_LISTS
from handoffs.protocol.json_values import DECODER, Json
from handoffs.protocol.refusals import Limits, Refused

CONVERSATIONS = ("messages", "history")
ITEM_LISTS = ("events", "packets", *CONVERSATIONS)
_TRACE_LISTS = (*RESOURCE_LISTS, *saved_traces.WRAPPERS, *saved_traces.SPAN_LISTS)
"""These are parsed whole if they can be, which is quicker and keeps the fields that follow them."""
_SPAN_LISTS = ("scopeSpans", "instrumentationLibrarySpans", "spans")
_ITEM_FIELDS = frozenset({"event", "packetId", "lifecycle", "parentUuid", "role"})
"""An object with one of these is an item, whatever lists it has."""

_CHUNK = 1024 * 1024
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_ARRAY = re.compile(r"\[\s*(?:\[\s*)?(?:[{\]]|$)")
_SPAN_ID = re.compile(r'"(?:context\.)?span_?id"\s*:', re.IGNORECASE)

Within = tuple[tuple[str, Json], ...]


class Entry(NamedTuple):
    value: Any
    """Parsed JSON, or a Refused."""
    line: int | None = None
    size: int = 0
    within: Within = ()
    """From the outside in: the key of each list that it is in, and the fields that came before that key."""
    conversation: int = 0
    """Counts the objects of the file that hold `messages` or `history`."""

    def whole(self) -> Any:
        """The value inside the objects that hold it, as if it were alone in their lists."""
        value = self.value
        for key, fields in reversed(self.within):
            value = fields | {key: [value]}
        return value


class Documents:
    def __init__(self, file: IO[str], limits: Limits) -> None:
        self._file, self._limits = file, limits
        # Indentation does not count against an item, so the exact limit is checked once it is parsed.
        self._most = 2 * limits.item_bytes
        self._text, self._at, self._kept = "", 0, 0
        self._line, self._indent = 1, 0
        self._conversations = 0

    def __iter__(self) -> Iterator[Entry]:
        while first := self._next():
            if first == ",":
                self._at += 1
            elif _ARRAY.match(self._ahead(4096)):
                yield from self._elements(())
            elif first == "{":
                yield from self._item(())
            else:
                yield Entry(Refused("invalid_json", "This line is not a JSON object"), self._line)
                self._skip_line()

    def _item(self, within: Within) -> Iterator[Entry]:
        """Ends after the item or, if that is broken, where the next one seems to start."""
        line, indent, self._indent = self._line, self._indent, -1
        lists, in_otlp = _lists_in(within), any(key in RESOURCE_LISTS for key, _ in within)
        is_indented = self._ahead(80).partition("\n")[0].strip() == "{"
        value, size = self._attempt(self._most, in_otlp)
        found = None
        if isinstance(value, Refused):
            found = self._find_list(lists, _ITEM_FIELDS)
            if not found and value.code == "limit_exceeded" and (in_otlp or _SPAN_ID.search(self._ahead(4096))):
                # A span that is too large is cut to fit, so it may be as large as in a request.
                value, size = self._attempt(max(self._most, self._limits.for_traces().request_bytes), in_otlp)
        elif not within and (key := _conversation_in(value)):
            found = self._find_list((key,), ())
        elif not within and _holds_items(value):
            found = self._find_list(ITEM_LISTS, _ITEM_FIELDS)
        if found:
            yield from self._holder(within, *found)
            return
        yield Entry(value, line, size, within, self._conversations)
        if size:
            self._pass(size)
            return
        self._skip_line()
        while is_indented and (first := self._next()) and not (first in "{]" and self._indent <= max(indent, 0)):
            self._skip_line()

    def _elements(self, within: Within, is_inner: bool = False) -> Iterator[Entry]:
        """Zipkin lists traces, each a list of spans."""
        self._at, self._indent = self._at + 1, -1
        line, broken, has_commas = self._line, False, False
        while (first := self._next()) not in ("]", ""):
            if first == ",":
                self._at, has_commas = self._at + 1, True
                continue
            shares_line = self._indent < 0
            is_nested = first == "[" and not is_inner and _ARRAY.match(self._ahead(4096))
            for entry in self._elements(within, is_inner=True) if is_nested else self._item(within):
                broken = isinstance(entry.value, Refused)
                yield entry
            if broken and shares_line and self._indent >= 0:
                # The rest of the line was skipped, and the end of the list with it.
                return
        if first:
            self._at += 1
        elif not broken:
            # With no commas after it, the bracket was a stray line among JSON Lines.
            yield Entry(
                Refused("invalid_json", "The file ends before its list does"), self._line if has_commas else line
            )

    def _find_list(self, lists: Collection[str], item_fields: Collection[str]) -> tuple[str, Json, int] | None:
        """Move on to the first of these lists in the object that starts here. If it has none, stay.

        Returns its key, the fields before it, and how many objects are open around it.
        """
        start, line, depth = self._at - self._kept, self._line, 1
        fields: Json = {}
        if lists and self._ahead(1) == "{":
            self._at += 1
            try:
                while (key := self._key()) is not None and key not in item_fields:
                    opening = r"\[\s*[{\[]" if key in _TRACE_LISTS else r"\[\s*[^\s\]]"
                    is_span = key == "events" and saved_traces.is_span(fields)
                    if key in lists and not is_span and re.match(opening, self._ahead(4096)):
                        return key, fields, depth
                    if self._at - self._kept > self._most or is_span:
                        break
                    value, size = self._attempt(self._most)
                    if not isinstance(value, Refused):
                        fields[key] = value
                        self._pass(size)
                    elif depth == 1 and key in saved_traces.WRAPPERS and key in lists and self._ahead(1) == "{":
                        self._at, depth = self._at + 1, 2
                    else:
                        break
            except Refused:
                pass
        self._at, self._line = self._kept + start, line
        return None

    def _holder(self, within: Within, key: str, fields: Json, depth: int) -> Iterator[Entry]:
        self._conversations += key in CONVERSATIONS
        yield from self._elements((*within, (key, fields)))
        if self._indent >= 0 and self._next() == "{":
            return
        try:
            for _ in range(depth):
                while self._key() is not None:
                    self._pass(self._decode(self._most)[1])
                    self._kept = self._at
        except Refused as refusal:
            if self._next():
                yield Entry(refusal, self._line)
                self._skip_line()

    def _key(self) -> str | None:
        """Move on to the value of an object's next field, or past its end."""
        while (first := self._peek()) == ",":
            self._at += 1
        if first == "}":
            self._at += 1
            return None
        key, size = self._decode(self._most)
        self._pass(size)
        if not isinstance(key, str) or self._peek() != ":":
            raise Refused("invalid_json", "This is not JSON: expecting a field's name and a colon")
        self._at += 1
        self._peek()
        return key

    def _attempt(self, most: int, in_otlp: bool = False) -> tuple[Any, int]:
        try:
            return self._decode(most, in_otlp)
        except Refused as refusal:
            return refusal, 0

    def _decode(self, most: int, in_otlp: bool = False) -> tuple[Any, int]:
        """The value that starts here and its length. The window grows, so that a mistake costs little to find."""
        length = 2048
        while True:
            window = self._ahead(length)
            is_all = len(window) < length
            try:
                value, size = DECODER.raw_decode(window)
            except RecursionError:
                raise self._limits.exceeded("nesting") from None
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos >= len(window.rstrip()) - 12
                if is_all or not ran_out:
                    raise _not_json(error, ran_out and _is_unclosed(error)) from None
            except ValueError:
                raise Refused("invalid_json", "A number has too many digits") from None
            else:
                if not window.isascii() and _UNDECODED.search(window, 0, size):
                    if not in_otlp and saved_traces.format_of(value) != OTLP:
                        raise Refused("invalid_json", "This is not UTF-8: save the file in that encoding")
                    # An SDK cut a text in the middle of a character. It is mended as it is in a request.
                    value = DECODER.decode(window[:size].encode(errors="surrogateescape").decode(errors="replace"))
                if size < length - 12 or is_all:
                    return value, size
            if length >= most:
                raise self._limits.exceeded("item_bytes")
            length = min(length * 4, most)

    def _ahead(self, length: int) -> str:
        while len(self._text) - self._at < length and (more := self._file.read(max(_CHUNK, length))):
            self._text, self._at, self._kept = self._text[self._kept :] + more, self._at - self._kept, 0
        return self._text[self._at : self._at + length]

    def _pass(self, length: int) -> None:
        self._line += self._text.count("\n", self._at, self._at + length)
        self._at += length

    def _peek(self, release: bool = False) -> str:
        """Pass over white space. `_indent` is then the column, or -1 if something came before on this line."""
        while space := self._ahead(64):
            found = _NOT_SPACE.search(space)
            length = found.start() if found else len(space)
            if (newline := space.rfind("\n", 0, length)) >= 0:
                self._indent = length - newline - 1
            elif self._indent >= 0:
                self._indent += length
            self._pass(length)
            if release or self._at - self._kept > 4 * self._most:
                self._kept = self._at
            if found:
                if not release:
                    self._indent = -1
                return found[0]
        return ""

    def _next(self) -> str:
        """Like `_peek`, and nothing before it will be read again."""
        return self._peek(release=True)

    def _skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0:
            self._at = self._kept = len(self._text)
            if not self._ahead(1):
                self._indent = 0
                return
        self._at, self._line, self._indent = end + 1, self._line + 1, 0


def _conversation_in(value: Any) -> str | None:
    """The key of an object's messages, whatever other lists it has, and even if it has a `role`."""
    if not isinstance(value, dict) or not _ITEM_FIELDS.intersection(value) <= {"role"}:
        return None
    keys = (key for key in CONVERSATIONS if isinstance(value.get(key), list) and any(map(chat.recognises, value[key])))
    return None if chat.recognises(value) else next(keys, None)


def _lists_in(within: Within) -> Collection[str]:
    """The lists that an object in this place may hold, to be read item by item if it is broken or too large."""
    keys = [key for key, _ in within]
    if not keys:
        return (*ITEM_LISTS, *_TRACE_LISTS)
    if keys[-1] in (*RESOURCE_LISTS, *_SPAN_LISTS[:-1]) and len(keys) < 5:
        return _SPAN_LISTS
    return _TRACE_LISTS if keys[-1] in saved_traces.WRAPPERS and len(keys) < 3 else ()


def _holds_items(value: Any) -> bool:
    """A span's `events` are its own."""
    if not isinstance(value, dict) or not _ITEM_FIELDS.isdisjoint(value):
        return False
    return any(isinstance(value.get(key), list) for key in ITEM_LISTS) and not saved_traces.is_span(value)


def _is_unclosed(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or not error.doc[error.pos :].rstrip().endswith(("}", "]"))


def _not_json(error: json.JSONDecodeError, at_end: bool) -> Refused:
    if at_end:
        return Refused("invalid_json", "It is cut off by the end of the file")
    if error.doc[error.pos : error.pos + 1] == "\n":
        return Refused("invalid_json", "It is cut off by the end of a line")
    where = f"column {error.colno}" if error.lineno == 1 else f"{error.lineno - 1} lines on"
    return Refused("invalid_json", f"This is not JSON: {error.msg.removesuffix(' at')} ({where})")
