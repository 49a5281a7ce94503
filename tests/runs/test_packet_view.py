import html
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.display.json_preview import preview
from tests.runs.test_run_page import RECORDING, words


@pytest.fixture
def viewer(signed_in, clock):
    return signed_in("viewer")


def opened(viewer, packet, query=""):
    reply = viewer.get(f"/p/support/packets/{quote(packet, safe='')}/{query}")
    assert reply.status_code == 200
    return reply


def marked(text):
    return [html.unescape(each) for each in re.findall("<mark>(.*?)</mark>", text)]


def followed(viewer, page, label):
    return [viewer.get(html.unescape(href)) for href in re.findall(rf'href="([^"]*)">\s*{label}\s*</a>', page.text)]


def test_the_four_parts_are_shown_with_what_went_stale(agents, viewer):
    sent = {"payload": {"order": 7}, "references": [{"uri": "orders/7", "version": "3"}], "rederive": ["The date"]}
    packet = agents.hand_off(**sent, tools=["search"], acceptanceCriteria=["Cites a source", "Under a page"])
    agents.acknowledge(packet, claimId="w2", references=[{"uri": "orders/7", "version": "4"}])
    agents.end(packet, resultSummary="Refundable", evidence=["clause 4.2"])

    page = opened(viewer, packet)

    for expected in (
        'Passed Payload { "order": 7 }',
        "Shared orders/7 version 3 read at 4",
        "Re-derived To work out afresh The date",
        "Acknowledged By coder (w2), after 1.0 s",
        "Summary Refundable Evidence clause 4.2",
        "May call search",
        "packet.terminal coder",
    ):
        assert expected in words(page)


def test_the_failing_field_is_marked(agents, api, viewer):
    terms = {"payloadSchema": {"required": ["sources"]}, "require": ["constraints"]}
    api("admin").put_contract("brief", **terms, outputSchema={"properties": {"days": {"type": "number"}}})
    packet = agents.hand_off(contract="brief", payload={"topic": "refunds"})
    agents.work(packet, output={"clause": "4.2", "days": "a month"})

    assert marked(opened(viewer, packet).text) == ["sources is missing", '"days": "a month"', "missing or empty"]


def test_retries_lead_to_each_other(agents, viewer):
    first = agents.hand_off()
    agents.work(first, "failed")
    retry = agents.hand_off(meta={"retryOf": first})

    assert f"/packets/{retry}/" in opened(viewer, first).text
    assert "Retry of planner → coder failed" in words(opened(viewer, retry))


def test_a_large_value_downloads_whole(agents, viewer):
    payload = {"text": "é" * 100_000 + "\ud800", "flag": True}
    packet = agents.hand_off(payload=payload)

    value, event = followed(viewer, opened(viewer, packet), "Download all of it")

    assert value.json() == event.json()["details"]["payload"] == payload
    assert value["Content-Disposition"].startswith("attachment")


def test_raw_events_page_to_the_end(agents, viewer):
    packet = agents.hand_off()
    for _ in range(30):
        agents.send("tool.invoked", packet, toolName="search")

    first = opened(viewer, packet)
    (second,) = followed(viewer, first, "Later events")

    assert [len(page.context["events"]) for page in (first, second)] == [25, 6]


def test_an_inferred_packet_leads_to_its_original_record(api, viewer):
    admin = api("admin")
    run = admin.post("imports?filename=packets.jsonl", RECORDING.read_bytes()).json()["runIds"][0]
    packet = admin.items(f"runs/{run}/packets")[0]["packetId"]

    (record,) = followed(viewer, opened(viewer, packet), "See the original record")

    assert packet in record.text


def test_a_fault_is_shown_however_deep_in_a_large_value():
    value = {"items": [{"price": number} for number in range(100_000)]}

    shown = preview(value, "output", {"output.items[99000].price"})

    assert marked(shown.html) == ['"price": 99000']
    assert shown.shortened and len(shown.html) < 3_000


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "<b>", 'q"']), inner),
)


@given(st.lists(values))
def test_a_preview_that_leaves_nothing_out_is_the_same_json(value):
    shown = preview(value)

    assert "<" not in shown.html
    assert shown.shortened or json.loads(html.unescape(shown.html)) == value
