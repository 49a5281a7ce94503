"""Each quick path gives what the general code would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handoffs.formats.otlp import messages
from handoffs.protocol import event_schemas, events, steps, terms
from handoffs.protocol.packets import GateResult
from handoffs.protocol.refusals import Limits, Refused

TEXTS = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["..", "run-1", "x" * 201])
VALUES = {"checksum": "sha256:0", "references": [{"uri": "a", "version": "1"}], "budget": {"cost": 1}}
VALUES |= {"usage": {"cost": 1}, "meta": {"tags": ["a"]}, "evidenceRequired": True, "finalStatus": "failed"}


def with_one_field(kind, name, **details):
    """An event with this field too, under the first of some values that it takes."""
    for value in (VALUES.get(name, "some"), ["some"], {"some": {}}, 5):
        try:
            content = {"event": kind, "packetId": "one", "details": details | {name: value}}
            return events.read_event(content, Limits())
        except Refused:
            continue
    raise AssertionError(name)


@given(
    st.fixed_dictionaries(
        {"event": st.just("run.started") | TEXTS},
        optional=dict.fromkeys(
            ["runId", "run_id", "details", "timestamp"], st.sampled_from(["abc", {}, 7, None, ".."])
        ),
    )
)
def test_a_canonical_envelope(item):
    assert not events._is_canonical(item) or event_schemas.ENVELOPE.validate_python(item) == item


@pytest.mark.parametrize("name", event_schemas.Created.__annotations__)
def test_terms_with_no_limits(name):
    created = with_one_field("packet.created", name, source="lead", target="clerk")
    quick, general = (terms.read_terms(created, GateResult([], [], None), []) for _ in range(2))

    terms._read_limits(general, created.details, [])

    assert quick == general


@pytest.mark.parametrize("name", event_schemas.Result.__annotations__)
def test_a_plain_result(name, monkeypatch):
    result = with_one_field("packet.terminal", name, finalStatus="completed").details
    quick = steps._ending(result)

    monkeypatch.setattr(steps, "_PLAIN_RESULT", frozenset())

    assert steps._ending(result) == quick


PART = st.fixed_dictionaries({"type": st.sampled_from(["text", "tool_call"]), "content": TEXTS})
BODY = TEXTS | st.lists(PART, max_size=2)


@given(st.fixed_dictionaries({"role": st.sampled_from(["user", "tool"])}, optional={"parts": BODY, "content": BODY}))
def test_a_message_that_is_one_text(message):
    text = messages._plain_text(message, "user")
    assert not text or messages.read_messages([message]) == [{"role": "user", "content": text}]
