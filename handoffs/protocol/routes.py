"""A route, which is a source and a target, and what is usual on it."""

import math
import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from handoffs.protocol.json_values import DECODER, dump
from handoffs.protocol.packets import Packet
from handoffs.protocol.payload_shapes import Shape, differences, shape_of, without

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
            self.make_optional({each.path for each in differences(self.shape, payload)})
        self.handoffs += 1

    def learn_duration(self, milliseconds: int, older: bool = False) -> None:
        self.durations.insert(0 if older else len(self.durations), milliseconds)
        del self.durations[:-_KEPT_DURATIONS]

    def make_optional(self, paths: set[str]) -> None:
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
