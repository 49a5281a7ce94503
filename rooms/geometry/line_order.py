"""The order, left to right, of the vertical lines that share a gutter."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

Key = TypeVar("Key")


@dataclass
class Segment:
    """A vertical line, as the heights at which it is joined from the left and from the right."""

    left: set[int] = field(default_factory=set)
    right: set[int] = field(default_factory=set)

    @cached_property
    def span(self) -> tuple[int, int]:
        return min(self.left | self.right), max(self.left | self.right)

    def passes(self, y: int, within: int = 0) -> bool:
        return self.span[0] - within <= y <= self.span[1] + within

    def overlaps(self, other: "Segment") -> bool:
        return self.passes(other.span[0], 12) or other.passes(self.span[0], 12)


def assign_tracks(segments: Mapping[Key, Segment]) -> dict[Key, int]:
    """Number the lines so that few cross. Lines that do not overlap may share a number."""
    order: list[Key] = []
    for key, segment in segments.items():
        extra = (_crossings(segments[other], segment) - _crossings(segment, segments[other]) for other in order)
        costs = list(accumulate(extra, initial=0))
        order.insert(costs.index(min(costs)), key)
    tracks: dict[Key, int] = {}
    for key in order:
        tracks[key] = max(
            (track + 1 for other, track in tracks.items() if segments[key].overlaps(segments[other])), default=0
        )
    return tracks


def _crossings(left: Segment, right: Segment) -> int:
    return sum(map(right.passes, left.right)) + sum(map(left.passes, right.left))
