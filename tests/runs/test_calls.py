from tests.support.agents import START

TOKENS = {"inputTokens": 100, "outputTokens": 20}
PROMPT = [{"role": "system", "content": "You are the critic"}, {"role": "user", "content": "Judge this draft"}]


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
