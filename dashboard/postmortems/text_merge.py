"""Merging two people's edits of one text, line by line, so that nothing that either wrote is lost."""

from dataclasses import dataclass
from difflib import SequenceMatcher


@dataclass(frozen=True)
class Merged:
    text: str
    overlapped: bool
    """Both changed the same lines or wrote in the same place, so both versions are in the text."""


def merge(base: str, saved: str, edited: str) -> Merged:
    """`saved` and `edited` both started from `base`. Where they collide, the saved lines come first."""
    if saved in (base, edited):
        return Merged(edited, False)
    original = base.splitlines()
    theirs, ours = _Edit(original, saved.splitlines()), _Edit(original, edited.splitlines())
    lines: list[str] = []
    overlapped = False
    for index in range(len(original) + 1):
        first, second = theirs.added.get(index, []), ours.added.get(index, [])
        # Someone who saves twice, adding to their text in between, has not written its beginning twice.
        if first[: len(second)] == second[: len(first)]:
            lines += first if len(first) >= len(second) else second
        else:
            lines += first + second
            overlapped = True
        if index in theirs.replaced and index in ours.replaced:
            overlapped |= theirs.replaced[index] != ours.replaced[index]
        elif index < len(original) and index not in theirs.replaced and index not in ours.replaced:
            lines.append(original[index])
    return Merged("\n".join(lines), overlapped)


class _Edit:
    def __init__(self, original: list[str], lines: list[str]) -> None:
        self.added: dict[int, list[str]] = {}
        """New lines, by the index of the original line that they come before."""
        self.replaced: dict[int, list[str]] = {}
        """For each original line that is gone, the lines that took its place."""
        for kind, start, end, new_start, new_end in SequenceMatcher(None, original, lines).get_opcodes():
            if kind != "equal":
                self.added[start] = lines[new_start:new_end]
                self.replaced |= dict.fromkeys(range(start, end), self.added[start])
