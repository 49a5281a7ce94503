"""However long a trace or one of its packets is, no transaction touches much of it, and the result is the same."""

import gc

import pytest

from handoffs.actions.rebuild import rebuild
from handoffs.actions.tokens import digest_of
from handoffs.ingest.traces import applying, changes, inferring, take_spans
from handoffs.models import PacketRow, Project
from handoffs.protocol import calls
from handoffs.store import log
from handoffs.store import writer as writing
from tests.formats.otlp.memory import Trace
from tests.formats.otlp.test_endpoint import everything
from tests.support.project_state import SENDER

SCOUT, CALL, BOSS = "a" * 16, "b" * 16, "c" * 16
ROUNDS = 60


@pytest.fixture
def touched(monkeypatch):
    """How many events each transaction read or wrote, with every bound made small."""
    monkeypatch.setattr(applying, "_STEP_EVENTS", 10)
    monkeypatch.setattr(changes, "_MOST_CALLS", 5)
    monkeypatch.setattr(calls, "_MANY", 10)
    counts, read, transact, from_content = [], [], writing._transact, log.from_content
    monkeypatch.setattr(log, "from_content", lambda *row: read.append(1) or from_content(*row))

    def counted(*arguments):
        read.clear()
        project_state, outcomes = transact(*arguments)
        counts.append(len(read) + sum(len(each.events) for each in project_state.saved))
        return project_state, outcomes

    monkeypatch.setattr(writing, "_transact", counted)
    return counts


def work(trace, parent=SCOUT):
    return [
        span
        for at in range(2, 2 + ROUNDS)
        for span in (
            trace.model(at, at + 0.4, parent, by="scout"),
            trace.tool("look", at + 0.5, at + 1, parent, by="scout"),
        )
    ]


def its_agent_ends(trace):
    return work(trace), [trace.agent("scout", 1, 99, id=SCOUT, asked="Find it")]


def its_conversation_is_named_last(trace):
    first, trace.conversation = work(trace), "chat"
    return first, [trace.agent("scout", 1, 99, id=SCOUT)]


def its_packet_is_replaced(trace):
    step = "d" * 16
    first = work(trace, step)
    above = [trace.agent("scout", 1, 99, CALL, id=SCOUT), trace.tool("ask", 1, 99, BOSS, id=CALL)]
    return first, [trace.span("step", 1, 99, SCOUT, id=step), *above, trace.agent("boss", 0, 100, id=BOSS)]


def its_open_calls_end(trace):
    *done, model, tool = work(trace)
    agent = trace.agent("scout", 1, 99, id=SCOUT)
    return [*done, *map(trace.started, (agent, model, tool))], [model, tool, agent]


def many_packets_are_replaced(trace):
    steps = [trace.new_id() for _ in range(ROUNDS)]
    first = [trace.model(at, at + 1, step, by=f"scout-{at}") for at, step in enumerate(steps)]
    agents = [trace.agent(f"scout-{at}", at, at + 1, BOSS) for at in range(ROUNDS)]
    between = [
        trace.span("step", at, at + 1, agent.body["spanId"], id=step)
        for at, (agent, step) in enumerate(zip(agents, steps, strict=True))
    ]
    return first, [*between, *agents, trace.agent("boss", 0, 100, id=BOSS)]


def shown(client):
    rows = PacketRow.objects.filter(project__tokens__digest=digest_of(client.token))
    tallies = {
        row.packet_id: (row.packet.tool_calls, row.packet.usage, row.packet.calls and row.packet.calls.open)
        for row in rows
    }
    return everything(client), tallies


@pytest.mark.parametrize(
    "story",
    [
        its_agent_ends,
        its_conversation_is_named_last,
        its_packet_is_replaced,
        its_open_calls_end,
        many_packets_are_replaced,
    ],
)
def test_a_late_root_is_applied_in_small_steps(story, api, project, clock, touched):
    first, last = story(Trace())
    whole = Project.objects.create(name="whole")
    take_spans(whole.pk, first + last, SENDER)

    take_spans(project.pk, first, SENDER)
    take_spans(project.pk, last, SENDER)

    assert max(touched) < ROUNDS
    expected = shown(api(project=whole))
    assert shown(api()) == expected
    assert all(expected)
    rebuild(project.pk)
    assert shown(api()) == expected


def test_no_full_collection_stops_every_thread_while_a_long_trace_is_in_memory(project, clock, monkeypatch):
    monkeypatch.setattr(inferring, "_MANY_FACTS", ROUNDS)
    generations, apply_plans, before = [], inferring.apply_plans, gc.get_threshold()

    def note(phase, collection):
        generations.append(collection["generation"])

    def with_enough_objects_for_one(*arguments):
        gc.callbacks.append(note)
        held = [[] for _ in gc.get_objects()]
        gc.callbacks.remove(note)
        del held
        return apply_plans(*arguments)

    monkeypatch.setattr(inferring, "apply_plans", with_enough_objects_for_one)
    gc.set_threshold(500, 1, 1)
    try:
        take_spans(project.pk, work(Trace()), SENDER)
        assert gc.get_threshold() == (500, 1, 1)
    finally:
        gc.set_threshold(*before)
    assert set(generations) == {0, 1}
