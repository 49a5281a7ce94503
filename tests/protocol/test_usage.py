import itertools

import genai_prices
import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from handoffs.ingest.exports import export_lines
from handoffs.models import Project
from handoffs.protocol import retraction
from handoffs.protocol.prices import estimate_cost
from handoffs.protocol.timestamps import to_datetime
from handoffs.queries.snapshots import snapshot
from tests.support.agents import START, Agents
from tests.support.project_state import take_in

TOKENS = {"inputTokens": 100, "outputTokens": 20}
PRICE = 0.000027


def usage(sent, returned, tokens, cost, estimated=False, unpriced=0):
    names = ("inputTokens", "outputTokens", "tokens", "cost", "estimated", "unpricedCalls")
    return dict(zip(names, (sent, returned, tokens, cost, estimated, unpriced), strict=True))


def test_calls_add_up_on_their_packet_and_packets_on_their_run(agents):
    first, second, idle = agents.hand_off(), agents.hand_off(), agents.hand_off()
    agents.send("model.called", first, model="gpt-4o-mini", usage=TOKENS)
    agents.send("model.called", first, model="gpt-4o-mini", usage={"input_tokens": 1, "cost": 0.5})
    agents.send("model.called", second, model="our-own-model", usage=TOKENS)
    agents.send("model.called", second, model="gpt-4o-mini")

    assert agents.packet(first)["usage"] == usage(101, 20, 121, 0.5 + PRICE, estimated=True)
    assert agents.packet(second)["usage"] == usage(100, 20, 120, None, unpriced=2)
    assert agents.packet(idle)["usage"] is None
    assert agents.api.read(f"runs/{agents.run}")["usage"] == usage(201, 40, 241, 0.5 + PRICE, True, 2)


def test_a_result_fills_in_what_no_call_says(agents):
    bare, called = agents.hand_off(), agents.hand_off()
    agents.send("model.called", called, model="gpt-4o-mini", usage=TOKENS)
    for packet in (bare, called):
        agents.work(packet, usage={"tokens": 120, "cost": 0.25})

    assert agents.packet(bare)["usage"] == usage(None, None, 120, 0.25)
    assert agents.packet(called)["usage"] == usage(100, 20, 120, 0.25)


def test_calls_count_against_a_budget_before_the_result(agents):
    packet = agents.hand_off(budget={"tokens": 200, "cost": 0.00005})
    agents.send("model.called", packet, model="gpt-4o-mini", usage=TOKENS)
    assert agents.findings(packet) == set()

    agents.send("model.called", packet, model="gpt-4o-mini", usage=TOKENS)

    assert [each["message"] for each in agents.packet(packet)["findings"]] == [
        "budget.tokens is 200, and it used 240.",
        "budget.cost is 5e-05, and it used an estimated 5.4e-05.",
    ]


@pytest.mark.parametrize(
    "details",
    [
        {"model": {"id": 4}, "usage": "a lot", "callId": [1], "startedAt": "soon"},
        {"model": "gpt-4o", "usage": {"inputTokens": -1, "outputTokens": True, "cost": "0.1"}},
        {"model": "gpt-4o", "usage": {"input_tokens": 1e300}, "call_id": None},
    ],
)
def test_details_of_another_shape_are_kept_as_they_were_sent(agents, details):
    packet = agents.hand_off()
    agents.send("model.called", packet, **details)

    assert agents.api.items(f"events?runId={agents.run}")[-1]["details"] == details
    assert agents.packet(packet)["usage"] == usage(None, None, None, None, unpriced=1)


def test_a_price_is_fixed_on_arrival(agents, api, project, monkeypatch):
    packet = agents.hand_off()
    called = agents.send("model.called", packet, model="gpt-4o-mini", usage=TOKENS)
    export = "".join(export_lines(snapshot(project, agents.run))).encode()
    monkeypatch.setattr("handoffs.protocol.events.estimate_cost", lambda details, at: 9.0)

    assert agents.api.post("events", called | {"estimatedCost": 3}).json()["duplicates"] == 1
    call_command("rebuild")
    assert agents.packet(packet)["usage"]["cost"] == PRICE
    elsewhere = api("admin", project=Project.objects.create(name="elsewhere"))
    assert elsewhere.post("imports", export).json()["refused"] == []
    assert elsewhere.read(f"packets/{packet}")["usage"] == agents.packet(packet)["usage"]


@pytest.mark.parametrize(
    ("model", "provider", "counts", "cost"),
    [
        ("gpt-4o-mini-2024-07-18", "openai.chat", TOKENS, PRICE),
        ("GPT-4o-mini", "some-gateway", TOKENS, PRICE),
        ("openai/gpt-4o-mini", None, TOKENS, PRICE),
        ("gpt-4o-mini", "openai", TOKENS | {"cacheReadTokens": 100}, 0.0000195),
        ("gpt-4o-mini", "openai", TOKENS | {"cacheReadTokens": 101}, None),
        ("gpt-4o-mini", "openai", {"inputTokens": 0, "outputTokens": 0}, None),
        ("whisper-large-v3", "groq", TOKENS, None),
        ("mistral-large", "ollama", TOKENS, None),
    ],
)
def test_prices(model, provider, counts, cost):
    assert estimate_cost({"model": model, "provider": provider, "usage": counts}, START * 10**6) == cost


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"])
@given(st.sampled_from([0, 199_999, 200_000, 200_001]) | st.integers(0, 10**6), st.integers(1, 10**5), st.data())
@settings(max_examples=30)
def test_the_cached_rates_give_the_price_lists_own_answer(model, tokens_in, tokens_out, data):
    read, written = (data.draw(st.integers(0, tokens_in // 2)) for _ in range(2))
    at = (START + data.draw(st.integers(0, 86_400))) * 10**6
    counts = {
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }

    listed = genai_prices.calc_price(genai_prices.Usage(**counts), model, genai_request_timestamp=to_datetime(at))

    assert estimate_cost({"model": model, "usage": counts}, at) == pytest.approx(float(listed.total_price), abs=1e-11)


def test_usage_and_the_open_call_are_the_same_in_any_order():
    agents = Agents()
    packet = agents.hand_off()
    agents.send("model.started", packet, callId="a", model="gpt-4o-mini")
    agents.send("tool.invoked", packet, callId="a", toolName="search")
    agents.send("tool.invoked", packet, toolName="read")
    agents.send("model.called", packet, callId="a", model="gpt-4o-mini", usage=TOKENS)

    for events in itertools.permutations(agents.events):
        found = take_in(events).packets[packet]
        assert [(each.kind, each.name, each.since) for each in found.open_calls] == [
            ("tool", "search", (START + 3) * 10**6)
        ]
        assert (found.usage.tokens, found.usage.cost) == (120, PRICE)


def test_a_call_that_is_taken_back_no_longer_counts():
    agents = Agents()
    packet = agents.hand_off()
    for call in "ab":
        agents.send("model.started", packet, callId=call, model="gpt-4o-mini")
        agents.send("model.called", packet, callId=call, model="gpt-4o-mini", usage=TOKENS)
    project_state = take_in(agents.events)

    retraction.forget(project_state, [project_state.events_of(packet).pop()])

    assert project_state.packets[packet].usage.tokens == 120
    assert [each.name for each in project_state.packets[packet].open_calls] == ["gpt-4o-mini"]
