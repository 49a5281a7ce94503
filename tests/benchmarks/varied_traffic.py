"""Seeded traffic on 20 routes that varies as healthy traffic does, and faults to plant in it."""

import copy
import uuid
from dataclasses import dataclass

from handoffs.protocol import timestamps

STAGES = 5
ALWAYS = {
    "topic": "text",
    "attempt": 0,
    "urgent": False,
    "order": {"id": 1},
    "order.id": 1,
    "order.total": 1.5,
    "lines": [1],
    "lines[].sku": "text",
    "lines[].quantity": 1,
}
"""The fields that every payload has, each with a value of its type."""


class Run:
    def __init__(self, dice, release="1.0"):
        self.id, self.at, self.events, self.packets = new_id(dice), 1_790_000_000 * timestamps.SECOND, [], []
        self._add("run.started", None, None, release=release)

    def hand_off(self, source, target, payload, seconds=1, error=None):
        packet = f"{self.id}-{len(self.packets)}"
        terms = {"objective": f"Do step {len(self.packets)}", "expectedOutput": "JSON", "consumes": self.packets[-1:]}
        self.packets.append(packet)
        self._add("packet.created", packet, source, target=target, payload=payload, **terms)
        self._add("packet.acknowledged", packet, target)
        self.at += int(seconds * timestamps.SECOND)
        ending = {"finalStatus": "failed", "errorMessage": error} if error else {"finalStatus": "completed"}
        self._add("packet.terminal", packet, target, **ending)
        return self

    def _add(self, kind, packet, actor, **details):
        self.at += timestamps.MILLISECOND
        envelope = {"eventId": f"{self.id}-e{len(self.events)}", "event": kind, "runId": self.id, "packetId": packet}
        self.events.append(envelope | {"actor": actor, "timestamp": timestamps.iso(self.at), "details": details})


@dataclass
class Route:
    source: str
    target: str
    optional: dict[str, float]
    """How often each field is there."""
    seconds: float

    def payload(self, dice, lap=0):
        lines = [
            {"sku": new_id(dice), "quantity": dice.randrange(5)} | ({"gift": True} if dice.random() < 0.3 else {})
            for _ in range(1 + int(dice.expovariate(1 / 3)))
        ]
        return {
            "topic": f"Topic {dice.random()}",
            "attempt": lap,
            "urgent": dice.random() < 0.5,
            "order": {"id": dice.randrange(10**6), "total": dice.choice([0, 12, 12.5])},
            "lines": lines,
            "notes": ["A note"] * int(dice.expovariate(1 / 4)),
            "seen": {new_id(dice): 1 for _ in range(dice.randrange(5))},
            "owner": dice.choice([None, "ana", 7]),
            **({"feedback": ["Shorter"] * lap} if lap else {}),
            **{name: "set" for name, share in self.optional.items() if dice.random() < share},
        }

    def duration(self, dice):
        return self.seconds * dice.lognormvariate(0, 0.6) * (dice.uniform(20, 100) if dice.random() < 0.01 else 1)


def new_id(dice):
    return uuid.UUID(int=dice.getrandbits(128)).hex


def pipelines(dice):
    """Each route has four fields that are there 5 to 95% of the time, and one that is there 97 to 99.8%."""

    def route(name, stage):
        optional = {f"extra_{letter}": dice.uniform(0.05, 0.95) for letter in "abcd"}
        optional[f"nearly_always_{stage}"] = dice.uniform(0.97, 0.998)
        return Route(f"{name}-{stage}", f"{name}-{stage + 1}", optional, dice.uniform(0.5, 10))

    return [[route(name, stage) for stage in range(STAGES)] for name in ("sales", "legal", "support", "press")]


def healthy_run(dice, pipeline):
    """Its last two routes are a loop of one to four laps."""
    run, laps = Run(dice), dice.choice([1, 1, 2, 4])
    for lap, route in [(0, each) for each in pipeline[:-2]] + [
        (n, each) for n in range(laps) for each in pipeline[-2:]
    ]:
        run.hand_off(route.source, route.target, route.payload(dice, lap), route.duration(dice))
    return run


def planted(dice, route):
    """For each field that is always there: its path, and a payload with it dropped, null, empty or of another type."""
    for path, usual in ALWAYS.items():
        empty = [] if isinstance(usual, int | float) else [type(usual)()]
        for fault in (..., None, 7 if isinstance(usual, str) else "seven", *empty):
            payload = holder = copy.deepcopy(route.payload(dice))
            *outer, key = path.split(".")
            if outer:
                holder = dice.choice(payload["lines"]) if outer == ["lines[]"] else payload[outer[0]]
            if fault is ...:
                del holder[key]
            else:
                holder[key] = fault
            yield f"payload.{path}", payload
