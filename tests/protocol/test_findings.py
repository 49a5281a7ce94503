"""Each fault is named in words that say what to look at, and its healthy twin is left alone."""

import re
from pathlib import Path

import pytest

from handoffs.protocol.findings import KINDS
from handoffs.protocol.json_values import checksum


def said(agents, packet):
    return {each["code"]: each["message"] for each in agents.packet(packet)["findings"]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"objective": "  "}, "no objective"),
        ({"objective": "Please look into this!"}, "does not say what to do"),
        ({"expectedOutput": ""}, "what done means"),
        ({"objective": "Look into this timeout in the login test"}, None),
        ({"expectedOutput": None, "outputSchema": {}}, None),
    ],
)
def test_a_vague_packet(agents, fields, words):
    found = said(agents, agents.hand_off(**fields))

    assert words in found["underspecified"] if words else found == {}


def test_a_checksum_is_of_the_canonical_payload(agents):
    intact = agents.hand_off(payload={"b": 2.0, "a": 1}, checksum=checksum({"a": 1, "b": 2}))
    no_canonical_form = agents.hand_off(payload=2**70, checksum=checksum(1))
    garbled = agents.hand_off(payload="text")
    agents.acknowledge(garbled, checksum=checksum("txet"))

    assert [agents.findings(each) for each in (intact, no_canonical_form, garbled)] == [
        set(),
        *[{"checksum_mismatch"}] * 2,
    ]


def test_a_reference_that_moved(agents):
    packet = agents.hand_off(references=[{"uri": "orders/1", "version": 7}, {"uri": "orders/2", "version": "a"}])

    agents.acknowledge(packet, references=[{"uri": "orders/1", "version": "7"}, {"uri": "orders/2", "version": "b"}])

    assert said(agents, packet) == {"stale_reference": "orders/2 was at version a when sent, and at b when read."}


def test_a_child_keeps_within_its_parent(agents):
    parent = agents.hand_off(delegableTools=["read"], constraints=["EU data only"])
    child = {"parentPacketId": parent, "constraints": ["EU data only"]}
    mighty, inheriting = agents.hand_off(**child, tools=["read", "drop"]), agents.hand_off(**child)
    forgetful = agents.hand_off(parentPacketId=parent)
    agents.send("tool.invoked", inheriting, toolName="drop")

    assert [each["code"] for each in agents.packet(mighty)["findings"]] == ["authority_escalation"]
    assert "It grants drop" in said(agents, mighty)["authority_escalation"]
    assert "It called drop" in said(agents, inheriting)["scope_violation"]
    assert agents.findings(forgetful) == {"context_diluted"}


def test_haste_and_overspending(agents):
    packet = agents.hand_off(meta={"ack_required": True}, budget={"tool_calls": 0, "cost": 0.5})
    agents.send("tool.invoked", packet, toolName="read")

    agents.end(packet, usage={"cost": 0.5})

    assert said(agents, packet) == {
        "acted_before_ack": "coder called read without the acknowledgement that the packet requires.",
        "budget_exceeded": "budget.toolCalls is 0, and it used 1.",
    }


def test_the_third_round_is_a_loop_but_retries_are_not(agents):
    first = agents.hand_off(objective="Answer ticket 88")
    rounds = [agents.hand_off(objective="Answer ticket 88", meta=meta) for meta in ({"retryOf": first}, {}, {})]

    assert [agents.findings(each) for each in rounds] == [set(), set(), {"handoff_loop"}]


@pytest.mark.parametrize(
    ("ending", "other", "found"),
    [({}, 2021, {"contradiction"}), ({"resolved": ["year"]}, 2021, set()), ({}, 2019.0, set())],
)
def test_workers_that_disagree(agents, ending, other, found):
    parent = agents.hand_off()
    for year in (2019, other):
        agents.work(agents.hand_off("coder", f"scout-{year}", parentPacketId=parent), claims={"year": year})

    agents.work(parent, **ending)

    assert agents.findings(parent) == found


@pytest.mark.parametrize(("discard", "tainted"), [(False, True), (True, False)])
def test_a_parent_is_tainted_by_a_failed_child_that_it_kept(agents, discard, tainted):
    parent = agents.hand_off()
    child = agents.hand_off("coder", "scout", parentPacketId=parent)
    agents.work(child, "failed")

    agents.work(parent, discarded=[child] * discard)

    assert (agents.findings(parent) == {"tainted"}, agents.first_break() is not None) == (tainted, tainted)


def test_a_retry_repairs_only_what_nothing_has_built_on(agents):
    attempts = [agents.hand_off()]
    for status in ("failed", "failed"):
        agents.work(attempts[-1], status)
        attempts.append(agents.hand_off(meta={"retryOf": attempts[-1]}, consumes=attempts[:]))
    agents.work(attempts[-1])
    assert agents.first_break() is None

    consumer = agents.hand_off(consumes=attempts[:1])

    assert (agents.first_break()["packetId"], agents.first_break()["tainted"]) == (attempts[0], [consumer])


def test_links_in_a_circle_or_to_an_ancestor_are_ignored(agents):
    agents.send("packet.created", "one", "a", target="b", consumes=["two"])
    agents.send("packet.created", "two", "b", target="a", consumes=["one"])
    child = agents.hand_off(parentPacketId="one", consumes=["one"])

    agents.end("one", "failed", "b")

    assert "tainted" not in agents.findings("two") | agents.findings(child)


def test_every_finding_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/reference/findings.md").read_text()

    assert set(re.findall(r"^\| `(\w+)` \| (?:error|warning)", manual, re.MULTILINE)) == set(KINDS)


def test_a_retry_of_nothing_in_the_run_counts_towards_a_loop(agents):
    rounds = [agents.hand_off(objective="Answer ticket 88", meta={"retryOf": "elsewhere"}) for _ in range(3)]

    assert [agents.findings(each) for each in rounds] == [set(), set(), {"handoff_loop"}]
