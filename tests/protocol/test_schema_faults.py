"""A large value is followed down to its first fault, and is told what a small one would be."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffs.protocol import schema_faults
from handoffs.protocol.json_schema import mismatch
from handoffs.protocol.redaction import REDACTED

ITEM = {"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}
ROWS, NULL = {"type": "array", "items": {"$ref": "#/$defs/an%20item~1%25"}}, {"type": "null"}
DRAFT_4, DRAFT_7 = "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"
WRONG = 'output.rows[0].price is text ("ten"), not a number'


def check(rule, rows, **root):
    found = mismatch({"$defs": {"an item/%": ITEM}, "properties": {"rows": rule}, **root}, {"rows": rows}, "output")
    return found and found.message


@pytest.mark.parametrize("root", [{}, {"$id": "https://example.com/order"}, {"$schema": DRAFT_7}])
@pytest.mark.parametrize(
    "rule",
    [
        {"anyOf": [ROWS, NULL]},
        {"oneOf": [NULL, {"allOf": [{"anyOf": [ROWS, {"type": "string"}]}]}]},
        {"if": {"type": "array"}, "then": {"anyOf": [ROWS, NULL]}},
        {"anyOf": [{"type": "array", "items": {"$ref": "#/properties/rows"}}, ITEM]},
    ],
)
def test_it_stops_at_the_first_of_many_wrong_rows(rule, root):
    rows = [{"price": "ten"} for _ in range(20_000)]
    tracemalloc.start()
    try:
        assert check(rule, rows, **root) == WRONG
        assert tracemalloc.get_traced_memory()[1] < 25 * len(str(rows))
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("rule", "last", "message"),
    [
        (ROWS, {}, "output.rows[1000].price is missing"),
        (ROWS | {"uniqueItems": True}, {"price": 0}, "has non-unique elements"),
        (ROWS | {"maxItems": 1000}, {"price": 0}, "has more than 1000 items"),
        ({"contains": {"$ref": "#/properties/rows/anyOf/1"}}, 1, "valid under 'contains'"),
        ({"oneOf": [ROWS, {}, {"items": NULL}]}, {"price": 0}, "valid under more than one schema of 'oneOf'"),
        ({"prefixItems": [ITEM] * 1000, "unevaluatedItems": False}, 7, "Unevaluated items are not allowed"),
        ({"type": "object"}, 1, "output.rows is a list, not an object or null"),
    ],
)
def test_a_fault_of_the_last_row_or_of_the_whole_is_named(rule, last, message):
    assert message in check({"anyOf": [rule, NULL]}, [*({"price": n} for n in range(1000)), last])


def test_redacted_rows_are_no_fault_and_hide_none():
    rule, rows = {"anyOf": [ROWS, NULL]}, [{"price": REDACTED}] * 1000

    assert check(rule, rows) is None
    assert check(rule, [*rows, {}]) == "output.rows[1000].price is missing"
    assert check(rule, [rows[0], {}]) == "output.rows[1].price is missing"
    assert "more than 5 items" in check({"anyOf": [ROWS | {"maxItems": 5}, NULL]}, rows)


NAMES = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, 1, "x", REDACTED]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=6,
)
RULES = [{"type": each} for each in ("array", "object", "null", "integer")] + [
    {"required": ["a"]},
    {"minItems": 2},
    {"uniqueItems": True},
    {"additionalProperties": False, "properties": {"a": {}}},
    {"dependencies": {"a": ["b"]}},
    {"$ref": "#/definitions/rows"},
]
SCHEMAS = st.recursive(
    st.sampled_from(RULES),
    lambda inner: st.one_of(
        st.dictionaries(st.sampled_from(["anyOf", "allOf", "prefixItems"]), st.lists(inner, min_size=1, max_size=2)),
        st.dictionaries(
            st.sampled_from(["properties", "patternProperties", "dependentSchemas"]), st.dictionaries(NAMES, inner)
        ),
        st.dictionaries(
            st.sampled_from(["items", "additionalProperties", "contains", "not", "if", "then", "else"]), inner
        ),
        st.builds(dict.__or__, inner, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(SCHEMAS, VALUES, st.sampled_from([{}, {"$schema": DRAFT_7}, {"$schema": DRAFT_4}]))
def test_following_a_value_down_gives_the_validators_verdict(rule, value, draft):
    schema = rule | draft | {"definitions": {"rows": {"type": "array", "items": {"type": "integer"}}}}
    asked = mismatch(schema, value, "v")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema_faults, "SMALL", 0)
        followed = mismatch(schema, value, "v")

    assert (followed is None) == (asked is None)
    assert followed is None or "does not match its schema" not in followed.message
