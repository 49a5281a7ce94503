"""The rules that hold for any framework, on made-up spans."""

import pytest

from tests.formats.otlp.memory import Inferred, Trace

ROOT = "f" * 16
SILENCE = "nothing heard for 10 min"


def test_a_transfer_waits_without_a_deadline_and_is_lost_only_when_the_root_arrives():
    trace = Trace()
    records = trace.turn("triage", 0, ROOT, to="billing")
    shown = Inferred(records)
    assert shown.lines == ["user -> triage", "triage -> billing: awaiting"]
    assert shown.packets[1].state.due is None
    assert shown.packets[1].terms.consumes == [shown.packets[0].id]

    records.append(trace.span("request", 0, 3, id=ROOT))
    assert Inferred(records).lines == ["user -> triage", "triage -> billing: unacknowledged"]

    taken = Inferred(records + trace.turn("billing", 1, ROOT))
    assert (taken.lines, taken.findings) == (["user -> triage", "triage -> billing"], [])
    assert taken.packets[1].id == shown.packets[1].id


def test_a_span_whose_parent_is_in_another_process_counts_as_a_root():
    trace = Trace()
    root = trace.span("request", 0, 3, "e" * 16, id=ROOT, remote_parent=True)
    assert (
        Inferred([*trace.turn("triage", 0, ROOT, to="billing"), root]).lines[1] == "triage -> billing: unacknowledged"
    )


def test_a_transfer_to_the_user_is_never_lost():
    trace = Trace()
    shown = Inferred([*trace.turn("triage", 0, ROOT, to="user"), trace.span("request", 0, 3, id=ROOT)], SILENCE)
    assert shown.lines == ["user -> triage", "triage -> user: awaiting"]


def test_order_alone_is_a_handoff_that_is_marked_as_a_guess():
    trace = Trace()
    shown = Inferred(
        span for at, name in enumerate(["writer", "editor", "writer"]) for span in trace.turn(name, at, ROOT)
    )
    assert shown.lines == ["user -> writer", "writer -> editor", "editor -> writer"]
    assert [each.terms.basis for each in shown.packets] == ["stated", "order", "order"]


def test_what_an_agent_was_asked_shows_whose_output_it_got():
    trace = Trace()
    shown = Inferred(
        [
            trace.agent("surgeon", 0, 1, ROOT, asked="My knee hurts.", said="Operate next week."),
            trace.agent("physio", 1, 2, ROOT, asked="My knee hurts.", said="Try stretching first."),
            trace.agent("judge", 2, 3, ROOT, asked="Choose: Operate next week. Or: Try stretching first."),
        ]
    )
    assert sorted(shown.lines) == ["physio -> judge", "surgeon -> judge", "user -> physio", "user -> surgeon"]
    assert {(each.terms.basis, each.objective) for each in shown.to("judge")} == {("data", "My knee hurts.")}


def test_an_agent_that_tries_again_keeps_its_packet_and_breaks_nothing():
    trace = Trace()
    shown = Inferred([trace.agent("writer", 0, 1, ROOT, error="Timed out"), trace.agent("writer", 1, 2, ROOT)])
    assert (shown.lines, shown.findings) == (["user -> writer"], [])


def test_a_failure_stays_when_the_user_asks_again():
    first, second = Trace("chat"), Trace("chat")
    shown = Inferred(first.turn("writer", 0, None, error="Timed out") + second.turn("writer", 5, None))
    assert shown.lines == ["user -> writer: failed", "user -> writer"]


@pytest.mark.parametrize(("error", "failed"), [(None, "editor"), ("Timed out", "writer")])
def test_a_failed_root_blames_the_last_agent_only_if_no_agent_failed(error, failed):
    trace = Trace()
    turns = trace.turn("writer", 0, ROOT, error=error) + trace.turn("editor", 1, ROOT)
    shown = Inferred([trace.span("request", 0, 3, id=ROOT, error="Broken"), *turns])
    assert [each.target for each in shown.packets if each.state.status == "failed"] == [failed]


@pytest.mark.parametrize(
    ("errors", "line"), [(("Busy", None), "user -> scout"), ((None, "Busy"), "user -> scout: failed")]
)
def test_an_agent_whose_last_call_failed_has_failed(errors, line):
    trace = Trace()
    calls = [trace.model(at, at + 1, ROOT, error=error) for at, error in enumerate(errors)]
    assert Inferred([trace.agent("scout", 0, 3, id=ROOT), *calls]).lines == [line]


def test_an_agent_is_shown_at_work_before_its_own_span_arrives():
    trace, own = Trace(), "a" * 16
    call = trace.tool("search", 1, 2, own, by="scout", error="No results")
    working = Inferred([call])
    assert working.lines == ["user -> scout: running"]

    shown = Inferred([call, trace.agent("scout", 0, 3, id=own)])
    assert (shown.lines, shown.packets[0].id) == (["user -> scout"], working.packets[0].id)
    assert [event["details"]["toolStatus"] for event in shown.told("tool.returned")] == ["error"]


def test_a_reported_start_shows_the_agent_and_its_call_until_they_end():
    trace = Trace()
    agent, call = trace.agent("scout", 0, 3, id=ROOT), trace.tool("search", 1, 2, ROOT)
    starts = [trace.started(agent), trace.started(call)]

    (working,) = Inferred(starts).packets
    assert (working.state.status, [each.name for each in working.open_calls]) == ("running", ["search"])
    assert Inferred([*starts, agent, call]).events == Inferred([agent, call]).events


def test_silence_stalls_the_innermost_work_and_loses_open_transfers():
    trace, boss, call = Trace(), "a" * 16, "b" * 16
    started = [
        trace.agent("boss", 0, 9, id=boss),
        trace.tool("ask", 1, 9, boss, id=call),
        trace.agent("aide", 2, 9, call),
    ]

    (lineage,) = Inferred(map(trace.started, started), SILENCE).lineages
    assert (lineage.first_break.agent, lineage.first_break.finding.code) == ("aide", "stalled")
    assert SILENCE in lineage.first_break.finding.message
    assert Inferred(trace.turn("desk", 0, ROOT, to="billing"), SILENCE).first_breaks == ["billing handoff"]


def test_calls_that_follow_a_transfer_show_its_target_at_work():
    trace = Trace()
    records = [*trace.turn("desk", 0, ROOT, to="billing"), trace.model(1, 2, "a" * 16)]
    assert Inferred(records, SILENCE).first_breaks == ["billing task"]


def test_a_delegate_is_in_its_callers_run():
    trace, boss, call = Trace("its own"), "a" * 16, "b" * 16
    delegate = trace.agent("scout", 1, 2, call)
    trace.conversation = "chat"

    shown = Inferred(
        [
            delegate,
            trace.tool("ask", 1, 2, boss, id=call, arguments={"task": "Look", "depth": 2}),
            trace.agent("boss", 0, 3, id=boss),
        ]
    )

    assert (shown.lines, list(shown.runs)) == (["user -> boss", "boss => scout"], ["chat"])
    assert [(each["objective"], each["payload"]) for each in shown.sent("scout")] == [
        ("Look", {"task": "Look", "depth": 2})
    ]


def test_an_agent_within_the_time_of_a_tool_call_is_its_delegate():
    trace, boss = Trace(), "a" * 16
    records = [trace.agent("boss", 0, 5, ROOT, id=boss), trace.tool("ask", 1, 4, boss), trace.agent("aide", 2, 3, ROOT)]
    assert Inferred(records).lines == ["user -> boss", "boss => aide"]


@pytest.mark.parametrize(("error", "state"), [(None, ""), ("Refused", ": failed")])
def test_a_delegate_that_is_not_traced_ends_with_its_call(error, state):
    trace = Trace()
    call = trace.tool("ask", 1, 2, ROOT, to="oracle", mode="return_to_caller", error=error)
    assert Inferred([trace.agent("boss", 0, 3, id=ROOT), call]).lines == ["user -> boss", f"boss => oracle{state}"]


def test_a_caller_and_a_server_report_one_packet_with_the_servers_failure_and_usage():
    trace = Trace()
    client, server = (
        trace.agent("scout", 0, 3, id=ROOT, kind=3, tokens=50),
        trace.agent("scout", 1, 2, ROOT, tokens=100, error="Down"),
    )
    shown = Inferred([client, server])
    assert (shown.lines, shown.tokens) == (["user -> scout: failed"], [100, 20])


@pytest.mark.parametrize(("on_agent", "on_calls"), [(200, None), (None, 100), (200, 100)])
def test_usage_counts_once_wherever_it_is(on_agent, on_calls):
    trace = Trace()
    calls = [trace.model(at, at + 1, ROOT, tokens=on_calls) for at in range(2)]
    assert Inferred([trace.agent("scout", 0, 3, id=ROOT, tokens=on_agent), *calls]).tokens == [200, 40]


def test_an_agent_that_only_runs_others_may_state_their_sum():
    trace, call = Trace(), "a" * 16
    boss = trace.agent("boss", 0, 3, id=ROOT, tokens=100)

    assert Inferred([boss, trace.agent("aide", 1, 2, ROOT, tokens=100)]).tokens == [100, 20]
    delegation = [trace.tool("ask", 1, 2, ROOT, id=call), trace.agent("aide", 1, 2, call, tokens=100)]
    assert Inferred([boss, *delegation]).tokens == [200, 40]


@pytest.mark.parametrize("skew", [-7, -0.5, 7])
def test_a_target_whose_clock_is_off_still_takes_its_transfer(skew):
    trace = Trace()
    records = [
        *trace.turn("desk", 10, ROOT, to="billing"),
        *trace.turn("billing", 11 + skew, ROOT),
        trace.span("request", 10, 13, id=ROOT),
    ]
    shown = Inferred(records)
    assert (shown.lines, shown.findings) == (["user -> desk", "desk -> billing"], [])


def test_a_lost_transfer_back_is_not_put_down_to_a_clock():
    trace = Trace()
    turns = [*trace.turn("desk", 0, ROOT, to="billing"), *trace.turn("billing", 1, ROOT, to="desk")]
    assert Inferred([*turns, trace.span("request", 0, 3, id=ROOT)]).lines[-1] == "billing -> desk: unacknowledged"


@pytest.mark.parametrize(("changes", "findings"), [(False, ["handoff_loop"]), (True, [])])
def test_the_third_lap_with_the_same_payload_is_a_warning(changes, findings):
    trace, names = Trace(), ["writer", "critic"]
    laps = (
        trace.turn(names[at % 2], at, ROOT, to=names[1 - at % 2], arguments={"draft": at * changes}) for at in range(5)
    )
    shown = Inferred([*(span for lap in laps for span in lap), *trace.turn("critic", 5, ROOT)])
    assert (shown.findings, shown.first_breaks) == (findings, [])


def test_a_trace_without_agents_is_a_run_without_packets():
    trace = Trace()
    events = Inferred([trace.span("GET /prices", 0, 1)]).events
    assert [(event["event"], event["runId"]) for event in events] == [
        ("run.started", trace.id),
        ("run.finished", trace.id),
    ]


@pytest.mark.parametrize("name", ["..", "transom:gate", "x" * 5000, "a/b #c", "nul\x00"])
def test_any_name_is_accepted(name):
    trace = Trace(name)
    assert len(Inferred(trace.turn(name, 0, ROOT, to=name + "2") + trace.turn(name + "2", 1, ROOT)).packets) == 2


def test_parents_in_a_circle_end():
    trace, (a, b, c, d) = Trace(), (digit * 16 for digit in "abcd")
    agents = [trace.agent("one", 0, 1, b, id=a), trace.agent("two", 0, 1, a, id=b)]
    tools = [trace.tool("x", 0, 1, d, id=c), trace.tool("y", 0, 1, c, id=d)]
    assert {each.target for each in Inferred(agents + tools).packets} == {"one", "two"}
