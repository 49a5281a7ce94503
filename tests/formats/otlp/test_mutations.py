"""Damaged copies of the recordings must never raise, hang, or cost the spans that came with them."""

import contextlib
import copy
import io
import json
import os
import random

import pytest

from handoffs.formats import otlp
from tests.formats.otlp.memory import APPS, CAPTURES, Inferred, Trace, bodies, spans
from tests.formats.otlp.test_decoding import as_json

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "5"))
JUNK = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "..",
    "user",
    "\x00",
    "\ud800",
    "x" * 300,
    "{",
    "[" * 3000,
    [],
    [[]],
    {},
    {"a": 1},
]


def damage(value, chance):
    """Change one thing somewhere in a JSON value, inside strings that hold JSON too."""
    if isinstance(value, str) and value[:1] in ("{", "[") and chance.random() < 0.8:
        with contextlib.suppress(ValueError, RecursionError):
            return json.dumps(damage(json.loads(value), chance))
    if isinstance(value, dict | list) and value and chance.random() < 0.95:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.05:
            del value[key]
        else:
            value[key] = damage(value[key], chance)
        return value
    if isinstance(value, str) and chance.random() < 0.3:
        return value[: chance.randrange(len(value) + 1)]
    return copy.deepcopy(chance.choice(JUNK))


def assert_harmless(records, chance):
    sound = Trace("sound").turn("bystander", 0, None)
    mixed = chance.sample(records + sound, len(records) + 1)
    shown = Inferred(mixed, chance.choice([None, "nothing heard"]))
    assert [each.state.status for each in shown.packets if each.run_id == "sound"] == ["completed"]


@pytest.mark.parametrize("name", CAPTURES + APPS[::11])
def test_damaged_json(name):
    chance, original = random.Random(name), json.dumps(as_json(b"".join(bodies(name))))
    for _ in range(ROUNDS):
        document = json.loads(original)
        listed = [
            span for each in document["resourceSpans"] for scoped in each["scopeSpans"] for span in scoped["spans"]
        ]
        for span in chance.choices(listed, k=len(listed)):
            damage(chance.choice([span, span.get("attributes"), span.get("attributes")]), chance)
        decoded = otlp.from_json(document)
        assert len(decoded.records) + len(decoded.rejected) == len(listed)
        assert_harmless(decoded.records, chance)
        with contextlib.suppress(otlp.Undecodable):
            otlp.from_json(damage(document, chance))


@pytest.mark.parametrize("name", CAPTURES)
def test_damaged_protobuf(name):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        records = []
        for body in map(bytearray, bodies(name)):
            for _ in range(3):
                body[chance.randrange(len(body))] = chance.randrange(128)
            with contextlib.suppress(otlp.Undecodable):
                records += otlp.from_protobuf(bytes(body)).records
            with contextlib.suppress(otlp.Undecodable):
                list(otlp.from_protobuf_file(io.BytesIO(body)))
        assert_harmless(records, chance)


@pytest.mark.parametrize("name", CAPTURES + APPS[::7])
def test_tangled_trees_and_clocks(name):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        records = [record for record in spans(name) if chance.random() < 0.9]
        for record in chance.choices(records, k=5) if records else ():
            other = chance.choice(records).body
            record.body.update(chance.choice([{"parentSpanId": other["spanId"]}, {"start": other["start"]}]))
        assert_harmless(records, chance)
