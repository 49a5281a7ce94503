import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.display.messages import shorten, split_off_new
from tests.runs.test_packet_view import followed, opened
from tests.runs.test_run_page import words
from tests.support.agents import START

TOKENS = {"inputTokens": 100, "outputTokens": 20}
PROMPT = [{"role": "system", "content": "You are the critic"}, {"role": "user", "content": "Judge this draft"}]
FIELDS = st.sampled_from(["type", "text", "function", "name", "arguments"])


def calls(agents, packet, *names):
    return [tuple(each[name] for name in names) for each in agents.api.items(f"packets/{packet}/calls")]


def test_a_model_call_has_its_messages_its_time_and_its_cost(agents):
    packet = agents.hand_off()
    agents.send("model.called", packet, model="gpt-4o-mini", startedAt=START, input=PROMPT, output="No", usage=TOKENS)

    assert agents.api.items(f"packets/{packet}/calls") == [
        {
            "kind": "model",
            "name": "gpt-4o-mini",
            "status": "ok",
            "startedAt": "2026-09-21T14:13:20Z",
            "endedAt": "2026-09-21T14:13:22Z",
            "input": PROMPT,
            "output": "No",
            "error": None,
            "usage": TOKENS | {"tokens": 120, "cost": 0.000027, "estimated": True, "unpricedCalls": 0},
            "record": None,
        }
    ]


def test_parallel_calls_are_paired_by_their_ids_in_any_order_of_arrival(agents):
    packet = agents.hand_off()
    events = [
        agents.event("tool.invoked", packet, toolName="search", callId="a", input={"q": "sales"}),
        agents.event("tool.invoked", packet, toolName="search", callId="b", input={"q": "costs"}),
        agents.event("tool.invoked", packet, toolName="search", callId="c"),
        agents.event("tool.returned", packet, callId="b", toolStatus="error", toolOutputSummary="No index"),
        agents.event("tool.returned", packet, callId="a", output=["doc-7"]),
    ]
    agents.api.post("events", events[::-1])

    assert calls(agents, packet, "name", "status", "input", "output", "error") == [
        ("search", "ok", {"q": "sales"}, ["doc-7"], None),
        ("search", "error", {"q": "costs"}, None, "No index"),
        ("search", "running", None, None, None),
    ]
    agents.end(packet)
    assert calls(agents, packet, "status")[-1] == ("unknown",)


def test_calls_without_ids_are_paired_by_name_and_only_the_latest_can_be_running(agents):
    packet = agents.hand_off()
    for name in ("read", "search"):
        agents.send("tool.invoked", packet, toolName=name, toolInputSummary=f"{name} it")
    agents.send("tool.returned", packet, toolName="search", toolStatus="ok", toolOutputSummary="Found")
    agents.send("tool.invoked", packet, toolName="write")

    assert calls(agents, packet, "name", "status", "input", "output") == [
        ("read", "unknown", "read it", None),
        ("search", "ok", "search it", "Found"),
        ("write", "running", None, None),
    ]


def test_calls_come_in_pages(agents):
    packet = agents.hand_off()
    agents.api.post("events", [agents.event("model.called", packet, model=f"m{number}") for number in range(25)])

    first = agents.api.read(f"packets/{packet}/calls?limit=20")
    second = agents.api.read(f"packets/{packet}/calls?limit=20&cursor={first['next']}")

    assert [each["name"] for each in first["items"] + second["items"]] == [f"m{number}" for number in range(25)]
    assert second["next"] is None
    assert agents.api.get("packets/nothing/calls").status_code == 404


@pytest.fixture
def viewer(signed_in, clock):
    return signed_in("viewer")


def test_the_packet_view_reads_a_prompt_as_a_conversation_with_what_is_new_first(agents, viewer):
    packet = agents.hand_off()
    reply = {"role": "assistant", "content": None, "toolCalls": [{"id": "1", "name": "search", "arguments": {"q": 1}}]}
    answer = {"role": "tool", "content": "<b>Sales rose</b>", "toolCallId": "1"}
    agents.send("model.called", packet, model="gpt-4o-mini", input=PROMPT, output=[reply], usage=TOKENS)
    agents.send("model.called", packet, model="ours", input=[*PROMPT, reply, answer], error="Overloaded")

    page = opened(viewer, packet)

    assert "<b>Sales rose" not in page.text
    for text in (
        "Usage 120 tokens · estimated cost $0.000027, plus 1 unpriced call",
        'Prompt system You are the critic user Judge this draft Reply assistant Calls search {"q": 1}',
        "New since the last call tool <b>Sales rose</b> Error Overloaded 3 earlier messages in its prompt system You",
    ):
        assert text in words(page)


def test_the_packet_view_stays_small_with_huge_prompts_and_many_calls(agents, viewer):
    packet = agents.hand_off()
    long = [{"role": "user", "content": f"{number} " + "words " * 500} for number in range(200)]
    events = [agents.event("model.called", packet, model="first", input=long)]
    events += [agents.event("model.called", packet, model=f"m{number}") for number in range(900)]
    events[500]["details"]["error"] = "Overloaded"
    agents.api.post("events", events)

    page = opened(viewer, packet)

    assert len(page.text) < 150_000
    assert "1–20 of 901" in words(page)
    assert followed(viewer, page, "Download all of it")[0].json()["input"] == long
    assert "m499 failed Overloaded" in words(followed(viewer, page, "Next failure")[0])


@given(
    st.recursive(
        st.none() | st.text(max_size=3) | st.integers(),
        lambda each: st.lists(each, max_size=3) | st.dictionaries(FIELDS, each),
    )
)
def test_a_message_of_any_shape_can_be_shown(value):
    messages = [{"role": value, "content": value, "name": value, "tool_calls": value}]

    assert split_off_new(messages * 2, messages) == (messages, messages)
    assert all(isinstance(each.text, str) for each in shorten(messages, 10, 1_000))


def test_tokens_and_cost_are_in_the_header_the_routes_and_the_report(agents, viewer):
    packet = agents.hand_off()
    agents.send("model.called", packet, model="gpt-4o-mini", usage=TOKENS)
    agents.work(packet)

    for path in (f"runs/{agents.run}/", f"runs/{agents.run}/report/"):
        assert "120 tokens · estimated cost $0.000027" in words(viewer.get(f"/p/support/{path}"))
    assert "120 ≈ $0.000027" in words(viewer.get("/p/support/routes/"))
    assert (
        agents.api.items("routes")[0]["usage"]["cost"] == agents.api.read("figures")["costPerSuccessfulRun"] == 0.000027
    )
