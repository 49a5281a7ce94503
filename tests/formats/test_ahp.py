"""The three dialects of AHP."""

import json
import random
from itertools import permutations

import pytest

from tests.formats.recorded import MAILMAN, SAMPLES, items_of

OUTCOMES = {
    **dict.fromkeys(("completed", "review_failed", "review_passed", "stream_completed"), ("acknowledged", "completed")),
    **dict.fromkeys(("rejected", "unknown_target"), ("rejected", "cancelled")),
    **dict.fromkeys(("failed", "timed_out"), ("acknowledged", "failed")),
    "accepted_no_result": ("acknowledged", "running"),
    "never_acknowledged": ("unacknowledged", "pending"),
}
TASKS = json.loads((MAILMAN / "expected.json").read_text())["tasks"]
TRUTH = {task["packetId"]: (task["source"], task["target"], *OUTCOMES[task["outcome"]]) for task in TASKS}
PACKETS, TRACE = items_of(MAILMAN / "packets-complete.jsonl"), items_of(MAILMAN / "trace.jsonl")
WHOLE = {"packetId": "p", "runId": "r", "source": "brain", "target": "coder", "objective": "Add CSV export"}


def states(files, run):
    return dict(zip((each["packetId"] for each in files.packets(run)), files.handoffs(run), strict=True))


def of_task(items, task):
    return [each for each in items if each["taskId"] == task]


def test_a_whole_packet_is_created_once_and_counts_once_for_each_change(files):
    packet = WHOLE | {"expectedOutput": "A diff", "createdAt": "2026-03-01T09:00:00Z"}
    for second, status in enumerate(["pending", "assigned", "running", "waiting_on_tool", "running"]):
        sent = packet | {"status": status, "statusUpdatedAt": f"2026-03-01T09:00:0{second}Z"}
        assert files.api.post("events", [sent, sent]).json() == {"accepted": 1, "duplicates": 1, "refused": []}
        assert files.api.read("packets/p")["status"] == status
    files.api.post("events", packet | {"status": "COMPLETED", "result_summary": "Done", "evidence": ["tests pass"]})

    seen = files.api.read("packets/p")
    assert (seen["status"], seen["findings"], seen["inferred"]) == ("completed", [], False)
    assert seen["result"] == {"finalStatus": "completed", "resultSummary": "Done", "evidence": ["tests pass"]}
    assert len(files.events("r", "packet.created")) == 1


def test_a_whole_packet_that_says_too_little_is_underspecified(files):
    files.api.post("events", WHOLE | {"status": "pending"})
    assert files.findings("r") == {"underspecified"}


@pytest.mark.parametrize("change", [{"objective": "Drop the table"}, {"target": "intern"}, {"runId": "other"}])
def test_another_whole_packet_cannot_take_the_id(files, change):
    files.api.post("events", WHOLE)
    (refused,) = files.api.post("events", WHOLE | change | {"status": "completed"}).json()["refused"]
    assert refused["code"] == "packet_id_conflict"
    assert files.api.read("packets/p")["status"] == "pending"


def test_a_whole_packet_adds_to_the_trace_event_that_created_it(files):
    created = {"event": "packet.created", "packetId": "p", "runId": "r", "actor": "brain", "traceId": "abc"}
    receipt = files.api.post("events", [created | {"details": {"target": "coder"}}, WHOLE | {"status": "failed"}])
    assert receipt.json()["accepted"] == 2
    assert files.handoffs("r") == [("brain", "coder", "acknowledged", "failed")]


@pytest.mark.parametrize(
    "names",
    [
        ["packets-complete.jsonl"],
        ["packets-complete.jsonl", "trace.jsonl", "traces.db"],
        ["traces.db", "packets-complete.jsonl"],
        ["packets.jsonl", "traces.db", "packets-complete.jsonl"],
    ],
    ids=" then ".join,
)
def test_mailmans_files_tell_what_happened_in_one_run(files, names):
    (run,) = {files.run_of(name, (MAILMAN / name).read_bytes()) for name in names}

    assert files.run_ids() == [run]
    assert (files.run(run)["name"], files.run(run)["finished"]) == (names[0], True)
    assert states(files, run) == TRUTH
    assert [each["verdict"] for each in files.packets(run) if each["target"] == "coder"] == ["FAIL", "PASS", None]
    assert files.findings(run) == {"verification_failed", "rejected", "stalled", "failed", "unacknowledged"}
    assert "mailman" not in set().union(*files.rooms(run).values())


@pytest.mark.parametrize("seed", range(3))
def test_mailman_may_be_forwarded_in_any_order(files, seed):
    for item in random.Random(seed).sample(PACKETS + TRACE, len(PACKETS + TRACE)):
        assert files.api.post("events?runId=live", item).json()["accepted"] == 1
    files.api.post("events", {"event": "run.finished", "runId": "live", "timestamp": "2100-01-01"})

    assert states(files, "live") == TRUTH
    assert [each["verdict"] for each in files.packets("live") if each["target"] == "coder"] == ["FAIL", "PASS", None]


def test_the_trace_supplies_the_failures_that_middleware_never_sees(files):
    run = files.run_of("packets.jsonl", (MAILMAN / "packets.jsonl").read_bytes())
    files.upload("traces.db", (MAILMAN / "traces.db").read_bytes())

    by_target = {each["target"]: each for each in files.packets(run)}
    assert (by_target["indexer"]["status"], by_target["indexer"]["terminalReason"]) == ("failed", "TIMEOUT")
    assert by_target["deployer"]["result"]["errorMessage"] == "staging cluster refused the rollout"
    assert by_target["translator"]["terminalReason"] == "GATE_REJECTED"


def test_a_handler_that_started_has_not_acknowledged_and_one_that_returned_has_not_completed(files):
    seen = states(files, files.run_of("trace.jsonl", TRACE))

    assert {key: state[:2] for key, state in seen.items()} == {key: state[:2] for key, state in TRUTH.items()}
    assert [state[1] for state in seen.values() if state[3] == "completed"] == ["summarizer"]
    assert [state[1] for state in seen.values() if state[2] == "unacknowledged"] == ["security-auditor"]


def test_a_stream_with_trace_entries_ends_when_it_closes(files):
    *opening, closed = of_task(TRACE, "release-note")
    for items, status in ((of_task(PACKETS, "release-note"), "completed"), (opening, "running"), (closed, "completed")):
        files.api.post("events", items)
        assert files.handoffs("release-note") == [("planner", "summarizer", "acknowledged", status)]


def test_a_review_examines_a_request_and_is_not_its_child(files):
    work, review = files.packets(files.run_of("review.jsonl", PACKETS[:4]))
    assert (review["reviews"], review.get("parentPacketId"), review["verdict"]) == ([work["packetId"]], None, None)


def test_a_review_of_something_unknown_keeps_its_verdict(files):
    (review,) = files.packets(files.run_of("review.jsonl", [PACKETS[2], PACKETS[3] | {"payload": {"approved": False}}]))
    assert (review["status"], review["verdict"]) == ("completed", "FAIL")


def test_orca(files):
    run = files.run_of("orca.json", (SAMPLES / "orca.json").read_bytes())

    assert [(each["source"], each["target"], each["status"], each["verdict"]) for each in files.packets(run)] == [
        ("user", "orchestrator", "failed", "FAIL"),
        ("orchestrator", "coder", "completed", "PASS"),
        ("orchestrator", "tester", "completed", "FAIL"),
    ]
    assert files.run(run)["firstBreak"]["packetId"] == "orca-2"
    assert all(each["inferred"] and each["constraints"] == ["No new dependencies"] for each in files.packets(run))


@pytest.mark.parametrize("step", [1, -1])
def test_an_orca_child_goes_to_a_worker_until_someone_ends_it(files, step):
    ended = items_of(SAMPLES / "orca.json")[1] | {"lifecycle": "INCONCLUSIVE", "verdict": None}
    running = ended | {"lifecycle": "RUNNING", "trace": ended["trace"][:1]}
    first, second = [running, ended][::step]

    files.api.post("events?runId=r", first)
    assert files.handoffs("r")[0][1] == ("worker" if first is running else "coder")
    files.api.post("events", second)

    assert files.handoffs("r") == [("orchestrator", "coder", "acknowledged", "blocked")]
    assert files.rooms("r") == {"orchestrator": {"orchestrator", "coder"}}


def mail(packet, kind, sender, target, parent=None, **more):
    return {"packetId": packet, "type": kind, "sender": sender, "target": target, "parentPacketId": parent} | more


def test_a_reply_to_a_reply_answers_the_request_in_any_order(files):
    for number, order in enumerate(permutations(range(4))):
        task, accept, result, review, verdict = (f"{number}-{step}" for step in range(5))
        chain = [
            mail(task, "task.assign", "planner", "coder"),
            mail(accept, "task.accept", "coder", "planner", task),
            mail(result, "task.result", "coder", "planner", accept),
            mail(review, "review.request", "planner", "critic", result),
            mail(verdict, "review.result", "critic", "planner", review, payload={"approved": True}),
        ]
        for step in (4, *order):
            files.api.post(f"events?runId=run-{number}", chain[step])

        seen = {each["packetId"]: (each["status"], each["verdict"]) for each in files.packets(f"run-{number}")}
        assert seen == {task: ("completed", "PASS"), review: ("completed", None)}


@pytest.mark.parametrize(
    ("kind", "said", "outcome"),
    [
        ("task.result", {"status": "error"}, ("failed", None)),
        ("task.result", {"error": {"code": "DISK_FULL"}}, ("failed", None)),
        ("review.result", {"payload": {"verdict": "needs work", "approved": False}}, ("completed", "FAIL")),
    ],
)
def test_bad_news_in_an_apps_own_words_is_not_success(files, kind, said, outcome):
    request = mail("a", "task.assign" if kind == "task.result" else "review.request", "planner", "coder")
    (packet,) = files.packets(files.run_of("log.jsonl", [request, mail("b", kind, "coder", "planner", "a", **said)]))
    assert (packet["status"], packet["verdict"]) == outcome
