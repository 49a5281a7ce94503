"""A route, which is a source and a target, and what is usual on it."""

import math
import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from handoffs.protocol.json_values import DECODER, Json, dump
from handoffs.protocol.packets import Packet
from handoffs.protocol.payload_shapes import ROOT, Shape, differences, is_within, path_of, paths_of, shape_of, without

ENOUGH = 30
"""How many handoffs a route must have taught before one is judged by them."""
UNKNOWN = "(unknown)"
ANY_ID = "*"

_KEPT_DURATIONS = 100
_ID = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z0-9])(?=[a-f]*\d)[0-9a-f]{6,}(?![a-z0-9])"
    r"|(?<![a-z0-9])(?=([a-z]*\d){3})[a-z0-9]{16,}|\d{3,}",
    re.IGNORECASE,
)


class Route(Struct, omit_defaults=True):
    handoffs: int = 0
    """How many payloads `shape` was learned from."""
    shape: Shape | None = None
    flagged: bool = False
    """Some payload was unusual, so those that were learned from are not all that came earlier."""
    accepted: list[str] = []
    """The paths that were expected, until a person or their rarity made them optional."""
    written: list[str] = []
    """The outermost paths that the source's own output had. In a graph's state, the rest is other nodes' work."""
    outputs: int = 0
    """How many outputs that was learned from."""
    durations: list[int] = []
    """Of the latest work, in milliseconds."""

    @property
    def p95_ms(self) -> int | None:
        count = len(self.durations)
        return sorted(self.durations)[math.ceil(count * 0.95) - 1] if count >= ENOUGH else None

    def learn_payload(self, payload: Any) -> None:
        if not self.handoffs:
            self.shape = shape_of(payload)
        elif self.shape:
            self._drop({each.path for each in differences(self.shape, payload)})
        self.handoffs += 1

    def learn_output(self, output: Json) -> None:
        keys = self.shape.fields if self.shape else {}
        self.written = sorted({*self.written, *(path_of(key) for key in keys if key in output)})
        self.outputs += 1

    def is_passed_on(self, path: str) -> bool:
        return self.outputs > 0 and path != ROOT and not any(is_within(path, each) for each in self.written)

    def learn_duration(self, milliseconds: int, older: bool = False) -> None:
        self.durations.insert(0 if older else len(self.durations), milliseconds)
        del self.durations[:-_KEPT_DURATIONS]

    def accept(self, path: str) -> None:
        if self.shape and path in dict(paths_of(self.shape)):
            self.accepted = [*self.accepted, path]
            self._drop({path})

    def _drop(self, paths: set[str]) -> None:
        if self.shape and paths:
            self.shape = without(self.shape, paths)


@lru_cache(maxsize=4096)
def route_key(source: str, target: str) -> str:
    """Agents whose names differ only by an id, as `worker-4f9a2c` and `worker-77b0e1` do, share their routes."""
    return dump([_ID.sub(ANY_ID, source), _ID.sub(ANY_ID, target)])


def route_of(packet: Packet) -> str:
    """The route that it was sent on, even if it was reassigned since."""
    terms = packet.terms
    return route_key(terms.source, terms.target) if terms else route_key(UNKNOWN, packet.target or UNKNOWN)


def ends_of(key: str) -> tuple[str, str]:
    source, target = DECODER.decode(key)
    return source, target
