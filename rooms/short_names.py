"""Shortening names so that those which differ still look different. Widths are in letters, a wide one counting two."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, takewhile
from unicodedata import east_asian_width

_TELLING = 3
"""How much of what differs must show before a name is cut."""
_LONGEST_WORD = 8


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_width, text))


def short_names(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name within the width. Of those that begin alike, the common part gives way."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_start(name, max(width - 1 - _TELLING, 1))].append(name)
    short = {}
    for group in alike.values():
        shared = _shared_words(group) if len(group) > 1 and width > 2 * _TELLING else 0
        rests = short_names([name[shared:] for name in group], width - 2) if shared else {}
        for name in group:
            rest = rests.get(name[shared:])
            if width_of(name) <= width:
                short[name] = name
            elif rest:
                short[name] = f"{_start(name[:shared], width - 1 - width_of(rest))}…{rest.removeprefix('…')}"
            else:
                short[name] = f"{_start(name, width - 1)}…"
    return short


def both_ends(name: str, width: int) -> str:
    """For where the other names are not known. Names differ most often at their ends."""
    if width_of(name) <= width:
        return name
    end = _start(name[::-1], width // 2)[::-1]
    return f"{_start(name, width - 1 - width_of(end))}…{end}"


def _width(letter: str) -> int:
    return 2 if east_asian_width(letter) in "WF" else 1


def _start(text: str, width: int) -> str:
    return text[: sum(total <= width for total in accumulate(map(_width, text[:width])))]


def _shared_words(names: list[str]) -> int:
    """How many letters they begin with alike, back to the start of a word if one is near."""
    shared = [each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False))]
    starts = (at for at in range(len(shared), max(len(shared) - _LONGEST_WORD, 0), -1) if not shared[at - 1].isalnum())
    return next(starts, len(shared))
