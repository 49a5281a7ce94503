"""A JSON value of any size as a small piece of HTML, with the fields at fault marked."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from html import unescape
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from handoffs.protocol.json_values import clean, is_plainly_text

_MOST_LETTERS, _MOST_LINES, _MOST_IN_A_TEXT, _MOST_ITEMS, _DEEPEST = 2_400, 60, 400, 20, 12


@dataclass(frozen=True, slots=True)
class Preview:
    html: SafeString
    shortened: bool

    @property
    def text(self) -> str:
        return unescape(re.sub("</?mark>", "", self.html))


def preview(value: Any, root: str = "", faults: Collection[str] = ()) -> Preview:
    """`faults` are paths such as `output.items[2].price`. They are shown however far into the value they lie."""
    writer = _Writer(faults)
    if isinstance(value, str):
        text = writer.cut(value, _MOST_LETTERS // 2)
        writer.add(text if is_plainly_text(value) else f'"{text}"', 0, root in faults)
    else:
        writer.write(value, root, "", "", 0)
    return Preview(mark_safe("\n".join(writer.lines)), writer.shortened)


class _Writer:
    def __init__(self, faults: Collection[str]) -> None:
        self.faults = faults
        self.lines: list[str] = []
        self.letters = 0
        self.shortened = False

    def add(self, text: str, depth: int, marked: bool = False) -> None:
        self.letters += len(text)
        html = escape(clean(text))
        self.lines.append("  " * depth + (f"<mark>{html}</mark>" if marked else html))

    def cut(self, text: str, length: int) -> str:
        if len(text) <= length:
            return text
        self.shortened = True
        return f"{text[:length]}… ({len(text):,} characters)"

    def _format(self, value: Any) -> str:
        return json.dumps(self.cut(value, _MOST_IN_A_TEXT) if isinstance(value, str) else value, ensure_ascii=False)

    def write(self, value: Any, path: str, label: str, comma: str, depth: int) -> None:
        if not isinstance(value, dict | list):
            self.add(f"{label}{self._format(value)}{comma}", depth, path in self.faults)
            return
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        below = [fault for fault in self.faults if fault.startswith((f"{path}.", f"{path}["))]
        if not value and not below:
            self.add(f"{label}{opening}{closing}{comma}", depth, path in self.faults)
            return

        self.add(label + opening, depth, path in self.faults)
        skipped = 0
        found: set[str] = set()
        for number, (key, item) in enumerate(value.items() if isinstance(value, dict) else enumerate(value)):
            full = number >= _MOST_ITEMS or depth >= _DEEPEST
            full = full or self.letters > _MOST_LETTERS or len(self.lines) > _MOST_LINES
            if full and len(found) == len(below):
                skipped += len(value) - number
                break
            inner = f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]"
            leads_to = {fault for fault in below if fault == inner or fault.startswith((f"{inner}.", f"{inner}["))}
            found |= leads_to
            if full and not leads_to:
                skipped += 1
                continue
            self._skip(skipped, depth + 1)
            skipped = 0
            name = f"{self._format(key)}: " if isinstance(key, str) else ""
            self.write(item, inner, name, "," if number + 1 < len(value) else "", depth + 1)
        self._skip(skipped, depth + 1)
        for fault in sorted(set(below) - found):
            self.add(f"{fault[len(path) :].removeprefix('.')} is missing", depth + 1, marked=True)
        self.add(closing + comma, depth)

    def _skip(self, count: int, depth: int) -> None:
        if count:
            self.shortened = True
            self.add(f"… {count:,} more", depth)
