import html
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.display import json_exact
from dashboard.inbox import editing

texts = st.text(st.characters() | st.sampled_from('\\n\n\r"<&\u202e\u200b\ud800\u3164аa'), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8).map(
    lambda value: json.loads(json.dumps(value))
)


def on_screen(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup))


@settings(max_examples=150)
@given(values)
def test_what_is_on_the_screen_reads_back_as_the_value(value):
    text = on_screen(json_exact.show(value).html).replace("\n", "")
    assert not any(map(json_exact.is_hidden, text))
    assert repr(json.loads(text)) == repr(value)
    assert repr(editing.from_json(editing.as_json(value))) == repr(value)


@settings(max_examples=60)
@given(st.dictionaries(texts, values, min_size=1, max_size=4), st.sampled_from(["string", "number", "boolean", None]))
def test_a_form_sent_back_untouched_changes_nothing(proposal, kind):
    fields = editing.fields_for({"properties": {key: {"type": kind} for key in [*proposal, "absent"]}}, proposal)
    form = {each.name: each.initial.replace("\n", "\r\n") for each in fields}
    assert repr(editing.edited(proposal, fields, form)) == repr(proposal)


@settings(max_examples=100)
@given(values, values)
def test_no_difference_goes_unlisted(before, after):
    differ = json.dumps(before, sort_keys=True) != json.dumps(after, sort_keys=True)
    assert bool(list(json_exact.changes(before, after))) == differ


@pytest.mark.parametrize(
    ("value", "cautions"),
    [
        ("DE89\u202e0073", [json_exact.HIDDEN]),
        ("ok\U000e0041", [json_exact.HIDDEN]),
        ("pаypal.example", [json_exact.MIXED]),
        (2**53, [json_exact.HUGE]),
        ("Grüße,\nПривет, שלום, 你好", []),
    ],
)
def test_cautions(value, cautions):
    assert list(json_exact.show(value).cautions) == cautions


def test_a_change_deep_in_a_long_text_or_list_is_what_is_shown():
    (change,) = json_exact.changes("a" * 50_000 + "900" + "b" * 50_000, "a" * 50_000 + "9" + "b" * 50_000)
    assert "a900b" in change.before.html and "a9b" in change.after.html and change.after.whole

    (change,) = json_exact.changes({"rows": list(range(500))}, {"rows": [each for each in range(500) if each != 7]})
    assert (change.path, on_screen(change.before.html), change.after) == ("rows[7]", "7", None)


def test_a_form_follows_a_schema_as_pydantic_writes_it():
    schema = {
        "$defs": {"Payee": {"properties": {"iban": {"type": "string"}}}, "Coin": {"enum": ["EUR", "USD"]}},
        "properties": {
            "payee": {"$ref": "#/$defs/Payee"},
            "coin": {"$ref": "#/$defs/Coin"},
            "fee": {"anyOf": [{"type": "number"}, {"type": "null"}]},
            "loop": {"$ref": "#/properties/loop"},
        },
    }
    proposal = {"payee": {"iban": "DE1"}, "coin": "EUR", "fee": 1.5}
    fields = editing.fields_for(schema, proposal)
    kinds = [("payee.iban", "text"), ("coin", "choice"), ("fee", "number"), ("loop", "json")]
    assert [(each.label, each.kind) for each in fields] == kinds

    form = {"field-0": "007", "field-1": '"USD"', "field-2": ""}
    assert editing.edited(proposal, fields, form) == {"payee": {"iban": "007"}, "coin": "USD", "fee": None}
