"""The rules that hold for any framework, on made-up spans."""

import random

import pytest

from handoffs.formats.adapter_state import AdapterState
from tests.formats.otlp.memory import Memory, Trace, in_batches

ROOT = "f" * 16


def test_a_transfer_waits_without_a_deadline_and_is_lost_only_when_the_root_arrives():
    trace = Trace()
    memory = Memory(trace.spell("triage", 0, ROOT, to="billing"))
    assert memory.lines == ["user -> triage", "triage -> billing: awaiting"]
    assert memory.packets[1].state.due is None
    assert memory.packets[1].terms.consumes == [memory.packets[0].id]

    memory.send([trace.span("request", 0, 3, id=ROOT)])
    assert memory.lines == ["user -> triage", "triage -> billing: unacknowledged"]

    memory.send(trace.spell("billing", 1, ROOT))
    assert memory.lines == ["user -> triage", "triage -> billing"]
    assert memory.packets[1].state.findings == []


def test_a_span_whose_parent_is_in_another_process_counts_as_a_root():
    trace = Trace()
    root = trace.span("request", 0, 3, "e" * 16, id=ROOT, remote_parent=True)
    assert Memory([*trace.spell("triage", 0, ROOT, to="billing"), root]).lines[1] == "triage -> billing: unacknowledged"


def test_a_transfer_to_the_user_is_never_lost():
    trace = Trace()
    memory = Memory([*trace.spell("triage", 0, ROOT, to="user"), trace.span("request", 0, 3, id=ROOT)])
    assert memory.lines == ["user -> triage", "triage -> user: awaiting"]


def test_order_alone_is_no_handoff():
    trace = Trace()
    spells = [span for at, name in enumerate(["writer", "editor", "writer"]) for span in trace.spell(name, at, ROOT)]
    assert Memory(spells).lines == ["user -> writer", "user -> editor"]


def test_a_failure_stays_when_the_agent_runs_again():
    first, second = Trace("chat"), Trace("chat")
    memory = Memory(first.spell("writer", 0, None, error="Timed out"), second.spell("writer", 5, None))
    assert memory.lines == ["user -> writer: failed", "user -> writer"]


@pytest.mark.parametrize(("error", "failed"), [(None, "editor"), ("Timed out", "writer")])
def test_a_failed_root_blames_the_last_agent_only_if_no_agent_failed(error, failed):
    trace = Trace()
    spells = trace.spell("writer", 0, ROOT, error=error) + trace.spell("editor", 1, ROOT)
    memory = Memory([trace.span("request", 0, 3, id=ROOT, error="Broken")], *in_batches(spells[::-1], 1))
    assert [each.terms.target for each in memory.packets if each.state.status == "failed"] == [failed]


def test_an_agent_is_shown_at_work_before_its_own_span_arrives():
    trace, own = Trace(), "a" * 16
    memory = Memory([trace.tool("search", 1, 2, own, by="scout", error="No results")])
    assert memory.lines == ["user -> scout: running"]

    memory.send([trace.agent("scout", 0, 3, id=own)])
    assert memory.lines == ["user -> scout"]
    assert [event["details"]["toolStatus"] for event in memory.told("tool.returned")] == ["error"]


def test_a_delegate_that_arrives_first_moves_into_its_callers_run():
    trace, boss, call = Trace("its own"), "a" * 16, "b" * 16
    memory = Memory([trace.agent("scout", 1, 2, call)])
    assert [(each.run, each.terms.source) for each in memory.packets] == [("its own", "user")]

    trace.conversation = "chat"
    memory.send([trace.tool("ask", 1, 2, boss, id=call), trace.agent("boss", 0, 3, id=boss)])
    assert memory.lines == ["user -> boss", "boss => scout"]
    assert {event["runId"] for event in memory.events} == {"chat"}


def test_an_invocation_traced_twice_is_one_packet():
    trace = Trace()
    assert Memory([trace.agent("scout", 0, 3, id=ROOT), trace.agent("scout", 1, 2, ROOT)]).lines == ["user -> scout"]


def test_a_trace_without_agents_is_a_run_without_packets():
    trace = Trace()
    memory = Memory([trace.span("GET /prices", 0, 1)])
    assert [(event["event"], event["runId"]) for event in memory.events] == [
        ("run.started", trace.id),
        ("run.finished", trace.id),
    ]


@pytest.mark.parametrize("name", ["..", "transom:gate", "x" * 5000, "a/b #c", "nul\x00"])
def test_any_name_is_accepted(name):
    trace = Trace(name)
    assert len(Memory(trace.spell(name, 0, ROOT, to=name + "2") + trace.spell(name + "2", 1, ROOT)).packets) == 2


def test_parents_in_a_circle_end():
    trace, (a, b, c, d) = Trace(), (digit * 16 for digit in "abcd")
    agents = [trace.agent("one", 0, 1, b, id=a), trace.agent("two", 0, 1, a, id=b)]
    tools = [trace.tool("x", 0, 1, d, id=c), trace.tool("y", 0, 1, c, id=d)]
    assert {each.terms.target for each in Memory(agents + tools).packets} == {"one", "two"}


def relay(trace, length):
    return [span for at in range(length) for span in trace.spell(f"a{at % 3}", at, ROOT, to=f"a{(at + 1) % 3}")]


def round_robin(trace, length):
    return [span for at in range(2 * length) for span in trace.spell(f"a{at % 3}", at, ROOT)]


def tool_loop(trace, length):
    return [trace.tool("search", at, at + 1, ROOT, by="scout") for at in range(2 * length)]


def delegations(trace, length):
    calls = [(at, trace.new_id()) for at in range(length)]
    pairs = [
        (trace.agent("aide", at, at + 1, id), trace.tool("ask", at, at + 1, ROOT, by="boss", id=id)) for at, id in calls
    ]
    return [span for pair in pairs for span in pair]


def turns(trace, length):
    return [span for at in range(2 * length) for span in Trace("chat").spell("clerk", at, None)]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [relay, round_robin, tool_loop, delegations, turns])
def test_a_request_costs_no_more_late_in_a_long_run(shape, reverse):
    records, memory, costs = shape(Trace(), 400), Memory(), []
    for request in in_batches(records[::-1] if reverse else records, 20):
        memory.work.clear()
        memory.send(request)
        costs.append(memory.work.total())

    assert max(costs[5:]) <= 1.5 * max(costs[:5])
    assert memory.events == Memory(records).events


def test_a_lane_stays_sorted_across_pages_and_requests():
    chance, record_store, kept = random.Random(1), Memory(), set()
    for adding in [True] * 6 + [False] * 6:
        notebook = AdapterState(record_store)
        for entry in {(chance.randrange(10**6), "k") for _ in range(150)} - kept if adding else sorted(kept)[-149:]:
            (notebook.file if adding else notebook.unfile)("run/lane", entry)
            kept ^= {entry}
        notebook.save()
        middle, notebook = (chance.randrange(10**6), ""), AdapterState(record_store)
        assert list(notebook.after("run/lane", middle)) == sorted(each for each in kept if each > middle)
        assert list(notebook.before("run/lane", middle)) == sorted(each for each in kept if each < middle)[::-1]
