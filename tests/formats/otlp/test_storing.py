"""Traces in the database: silence, inferring again, ids that keep answering, and what a request costs."""

from dataclasses import replace

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.postmortems.models import Comment, PostMortem
from handoffs.actions.rebuild import rebuild
from handoffs.formats.otlp import frameworks
from handoffs.ingest.traces import end_silent_traces, infer_due, note_alive, planning, reinfer, scheduling, take_spans
from handoffs.models import EventRow, FactsRow
from handoffs.notifications.models import Notice, Rule
from tests.formats.otlp.memory import Trace, in_batches, spans
from tests.formats.otlp.test_endpoint import everything
from tests.support.agents import Agents
from tests.support.project_state import SENDER

ROOT = "f" * 16


@pytest.fixture
def send(project, clock):
    return lambda records: take_spans(project.pk, list(records), SENDER)


@pytest.fixture
def wait(clock):
    """Time passes with the server running."""

    def wait(seconds):
        end_silent_traces(clock.now())
        for _ in range(0, seconds, 5):
            clock.advance(seconds=5)
            end_silent_traces(clock.now())
            infer_due(clock.now())

    return wait


def states(client, run):
    return {
        each["target"]: [found["code"] for found in each["findings"]] for each in client.items(f"runs/{run}/packets")
    }


def test_silence_ends_a_trace_and_a_later_span_takes_that_back(api, send, wait, settings):
    settings.TRANSOM_SILENT_TRACE_SECONDS, trace, client, own = 60, Trace("chat"), api(), "a" * 16
    send([trace.tool("search", 0, 1, own, by="scout")])
    wait(55)
    assert states(client, "chat") == {"scout": []}

    wait(10)
    run = client.read("runs/chat")
    assert (run["finished"], run["firstBreak"]["code"]) == (True, "stalled")
    assert "nothing heard for 60 s" in run["firstBreak"]["message"]

    send([trace.agent("scout", 0, 70, id=own)])
    wait(65)
    assert states(client, "chat") == {"scout": []}


def test_waiting_for_a_person_is_not_silence(api, send, wait, settings):
    settings.TRANSOM_SILENT_TRACE_SECONDS, client = 30, api()
    send([Trace("chat").tool("search", 0, 1, ROOT, by="scout")])
    question = Agents(client, "chat").escalate(actor="scout")
    wait(100)
    api("approver").decide(question, "approve")
    wait(25)
    assert states(client, "chat") == {"scout": []}

    wait(60)
    assert states(client, "chat") == {"scout": ["stalled"]}


def test_a_watched_agent_stalls_only_when_its_heartbeats_stop(api, project, clock, send, wait):
    trace, client = Trace("chat"), api()
    send([trace.started(trace.agent("scout", 0, 900), watched=True)])
    for _ in range(6):
        wait(10)
        note_alive(project.pk, [trace.id], clock.now())
    assert states(client, "chat") == {"scout": []}

    wait(30)
    assert states(client, "chat") == {"scout": ["stalled"]}

    note_alive(project.pk, [trace.id], clock.now())
    wait(5)
    assert states(client, "chat") == {"scout": []}


def test_a_server_that_was_away_flags_nobody_for_that(api, clock, send, wait):
    trace, client = Trace("chat"), api()
    send([trace.started(trace.agent("scout", 0, 900), watched=True)])
    wait(5)
    clock.advance(seconds=300)

    wait(20)
    assert states(client, "chat") == {"scout": []}
    wait(10)
    assert states(client, "chat") == {"scout": ["stalled"]}


def test_a_trace_that_ends_does_not_stall_another_of_its_conversation(api, send):
    send([Trace("chat").tool("search", 0, 1, ROOT, by="scout"), Trace("chat").agent("clerk", 2, 3)])
    assert states(api(), "chat") == {"scout": [], "clerk": []}


def test_a_team_that_goes_on_in_another_trace_is_not_silent(api, send, wait, settings):
    settings.TRANSOM_SILENT_TRACE_SECONDS, client = 10, api()
    send(spans("autogen/custom_handoffs"))
    before = everything(client)
    wait(30)
    assert everything(client) == before != {}


def test_what_people_said_follows_a_packet_and_a_run_that_are_replaced(api, project, send, signed_in):
    trace, judge, boss, call, step = Trace(), api("approver"), "a" * 16, "b" * 16, "c" * 16
    send([trace.model(1, 2, step, by="scout")])
    (old,) = judge.items(f"runs/{trace.id}/packets")
    judge.post(f"packets/{old['packetId']}/verdict", {"verdict": "WARN", "notes": "Look again"})
    PostMortem.objects.create(project=project, run_id=trace.id).comments.create(packet_id=old["packetId"], text="Odd")

    trace.conversation, scout = "chat", "d" * 16
    send([trace.span("step", 1, 2, scout, id=step), trace.agent("scout", 1, 2, call, id=scout)])
    send([trace.tool("ask", 1, 2, boss, id=call), trace.agent("boss", 0, 3, id=boss)])

    for _ in range(2):
        new = judge.read(f"packets/{old['packetId']}")
        assert new["packetId"] != old["packetId"]
        assert (new["source"], new["target"], new["runId"], new["verdict"]) == ("boss", "scout", "chat", "WARN")
        assert [run["runId"] for run in judge.items("runs")] == [judge.read(f"runs/{trace.id}")["runId"]] == ["chat"]
        assert [each["source"] for each in judge.items("runs/chat/packets")] == ["user", "boss"]
        rebuild(project.pk)
    assert [(each.post_mortem.run_id, each.packet_id) for each in Comment.objects.all()] == [("chat", new["packetId"])]
    browser = signed_in()
    for path in (f"packets/{old['packetId']}/", f"runs/{trace.id}/?packet={old['packetId']}"):
        assert "Look again" in browser.get(f"/p/support/{path}").text


def test_a_contract_only_flags_a_trace_and_never_a_payload_that_was_not_recorded(api, send):
    client, trace = api(), Trace("chat")
    terms = {"onViolation": "reject", "requireApproval": True, "require": ["payload.order"]}
    api("admin").put_contract(
        "orders",
        route={"source": "desk", "target": "*"},
        payloadSchema={"required": ["order"]},
        outputSchema={"type": "object"},
        **terms,
    )
    for at, (target, arguments) in enumerate(
        [("sound", {"order": 7}), ("faulty", {"note": "x"}), ("unrecorded", None)]
    ):
        send([*trace.turn("desk", 2 * at, ROOT, to=target, arguments=arguments), *trace.turn(target, 2 * at + 1, ROOT)])

    packets = [each for each in client.items("runs/chat/packets") if each["source"] == "desk"]
    assert {(each["delivery"], each["status"]) for each in packets} == {("acknowledged", "completed")}
    flagged = {each["target"] for each in packets for found in each["findings"] if found["code"] != "tainted"}
    assert (flagged, client.items("escalations")) == ({"faulty"}, [])


def test_inferring_again_writes_nothing_and_needs_only_the_spans(api, project, send, monkeypatch):
    client = api()
    send(spans("autogen") + spans("langgraph"))
    before, log = everything(client), list(EventRow.objects.values_list("seq", "event_id"))
    FactsRow.objects.all().delete()
    monkeypatch.setattr("dashboard.management.base.migrate", lambda: None)

    call_command("reinfer", project=project.name)

    assert (everything(client), list(EventRow.objects.values_list("seq", "event_id"))) == (before, log)


def test_inferring_again_brings_a_fix_to_an_old_run_and_tells_nobody(api, project, send, monkeypatch):
    client, trace = api(), Trace("chat")
    with monkeypatch.context() as old:
        old.setattr(frameworks.genai, "read", frameworks.facts_of)
        send([trace.agent("scout", 0, 1, error="Down")])
    assert client.items(f"runs/{trace.id}/packets") == []
    Rule.objects.create(project=project, name="Pager", triggers=["handoff.failed"])

    assert reinfer(project.pk) == 1

    assert (states(client, "chat"), Notice.objects.count()) == ({"scout": ["failed"]}, 0)


def test_a_large_trace_follows_its_request_and_is_inferred_once_for_a_burst(api, clock, send, monkeypatch):
    monkeypatch.setattr(scheduling, "_LARGE_TRACE", 10)
    monkeypatch.setattr(scheduling.time, "sleep", lambda seconds: None)
    calls, infer = [], planning.infer
    monkeypatch.setattr(planning, "infer", lambda *given: calls.append(given) or infer(*given))
    trace, client = Trace("chat"), api()
    relay = [span for at in range(400) for span in trace.turn(f"a{at % 3}", at, ROOT, to=f"a{(at + 1) % 3}")]
    for batch in in_batches(relay, 100):
        send(batch)
    assert (calls, client.items("runs")) == ([], [])

    clock.advance(seconds=2)
    infer_due(clock.now())

    assert (len(calls), client.read("runs/chat")["counts"]["packets"]) == (1, 401)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_request_costs_no_more_late_in_a_long_conversation(api, send, monkeypatch, reverse):
    calls, infer, costs = [], planning.infer, []
    monkeypatch.setattr(planning, "infer", lambda *given: calls.append(len(given[1])) or infer(*given))
    for at in range(30)[:: -1 if reverse else 1]:
        trace = Trace("chat")
        calls.clear()
        with CaptureQueriesContext(connection) as queries:
            send(
                [
                    *trace.turn("desk", 5 * at, ROOT, to="clerk"),
                    *trace.turn("clerk", 5 * at + 1, ROOT),
                    trace.span("request", 5 * at, 5 * at + 3, id=ROOT),
                ]
            )
        costs.append(len(queries) + sum(calls))

    assert max(costs[10:]) <= max(costs[:10])
    assert api().read("runs/chat")["counts"]["packets"] == 60


def test_a_payload_over_the_limit_costs_only_itself(api, send, settings):
    settings.TRANSOM_LIMITS = replace(settings.TRANSOM_LIMITS, item_bytes=1500)

    send(Trace("chat").turn("desk", 0, ROOT, to="clerk", arguments={"rows": ["x" * 2000]}, said="y" * 3000))

    packets = api().items("runs/chat/packets")
    assert [(each["target"], each["notRecorded"]) for each in packets] == [
        ("desk", ["payload"]),
        ("clerk", ["payload"]),
    ]


def test_a_trace_that_cannot_be_inferred_costs_only_itself(api, send, monkeypatch):
    broken, infer, client = Trace("broken"), planning.infer, api()
    monkeypatch.setattr(planning, "infer", lambda id, *rest: [][0] if id == broken.id else infer(id, *rest))

    assert send([broken.agent("one", 0, 1), Trace("sound").agent("two", 0, 1)]).accepted == 2

    assert [run["runId"] for run in client.items("runs")] == ["sound"]
    assert [broken.id in each["message"] for each in client.items("refusals")] == [True]
