"""What Claude Code 2.1.358 really sent and wrote, as tests/frameworks/claude_sessions.py recorded it."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.formats.conftest import Importer
from tests.formats.recorded import DATA
from tests.support.server import eventually

DONE, DENIED = ("acknowledged", "completed"), ("rejected", "cancelled")
TURN = ("user", "lead", *DONE)
HANDOFFS = {
    "foreground": [TURN, ("lead", "reader", *DONE)],
    "background": [TURN, ("lead", "reader", *DONE)],
    "task_stop": [TURN, ("lead", "reader", "acknowledged", "cancelled")],
    "api_error": [("user", "lead", "acknowledged", "failed")],
    "subagent_api_error": [TURN, ("lead", "reader", "acknowledged", "failed")],
    "agent_denied_by_rule": [TURN, ("lead", "reader", *DENIED)],
    "agent_denied_by_hook": [TURN, ("lead", "reader", *DENIED)],
    "agent_denied_in_dialog": [TURN, ("lead", "reader", *DENIED)],
    "allowed_in_dialog": [TURN],
    "denied_in_dialog": [TURN],
    "plan": [TURN],
    "edited_plan": [TURN],
    "question": [TURN],
}


class Recording:
    def __init__(self, story):
        recorded = json.loads(gzip.decompress((DATA / f"claude_code/{story}.json.gz").read_bytes()))
        self.hooks, self.transcripts, self.answered = recorded["hooks"], recorded["transcripts"], recorded["answered"]
        self.run = self.hooks[0]["session_id"]

    def import_into(self, files, step=1):
        for name, lines in list(self.transcripts.items())[::step]:
            assert files.upload(name, lines)["refused"] == []

    def hook(self, kind):
        return next(each for each in reversed(self.hooks) if each["hook_event_name"] == kind)


class Session:
    """Sends a recording's hooks to a real server, and leaves a request for permission open as Claude Code does."""

    def __init__(self, api, pool, story):
        self.api, self.pool, self.files, self.recording = api, pool, Importer(api), Recording(story)
        self.run, self.unsent = self.recording.run, iter(self.recording.hooks)

    def play(self, until=None):
        for hook in self.unsent:
            if hook["hook_event_name"] == "PermissionRequest":
                self.reply = self.pool.submit(self.api.post, "hooks/claude-code?timeout=120", hook)
                (self.request,) = eventually(lambda: self.api.items("escalations?state=open"))
            else:
                assert self.api.post("hooks/claude-code", hook).json() == {}
            if hook["hook_event_name"] == until:
                break
        return self

    def decide(self, decision, **fields):
        assert self.api.decide(self.request["escalationId"], decision, **fields).status_code == 200
        return self.reply.result().json()["hookSpecificOutput"]["decision"]


@pytest.fixture
def session(server):
    with ThreadPoolExecutor() as pool:
        yield lambda story: Session(server.new_project()[1], pool, story)


def calls(files, run, kind, target="lead"):
    (packet,) = [each for each in files.packets(run) if each["target"] == target]
    return [each for each in files.api.items(f"packets/{packet['packetId']}/calls") if each["kind"] == kind]


@pytest.mark.parametrize("story", HANDOFFS)
def test_transcripts(files, story):
    recording = Recording(story)
    recording.import_into(files)

    assert files.handoffs(recording.run) == HANDOFFS[story]
    assert not files.findings(recording.run) & {"unacknowledged", "stalled"}
    assert (files.run(recording.run)["usage"] or {"tokens": 0})["tokens"] == 2420 * len(recording.answered)


@pytest.mark.parametrize("story", HANDOFFS)
def test_hooks(session, story):
    played = session(story).play()

    assert played.files.handoffs(played.run) == HANDOFFS[story]
    assert not played.files.findings(played.run) & {"unacknowledged", "stalled"}
    assert played.api.items("escalations?state=open") == []


def test_an_api_error_is_where_the_run_broke(session):
    played = session("api_error").play()

    assert played.files.run(played.run)["firstBreak"]["agent"] == "lead"
    assert played.files.packets(played.run)[0]["result"]["errorMessage"] == "API Error: 400 The request was refused."


@pytest.mark.parametrize("step", [1, -1])
def test_each_agent_has_its_calls_and_the_cost_is_claude_codes_own(files, step):
    recording = Recording("foreground")
    recording.import_into(files, step)

    (own,) = [e["totalCostUSD"] for lines in recording.transcripts.values() for e in lines if e["type"] == "cost-state"]
    assert files.run(recording.run)["usage"]["cost"] == pytest.approx(own)
    assert [(e["usage"]["inputTokens"], e["usage"]["outputTokens"]) for e in files.packets(recording.run)] == [
        (4800, 40)
    ] * 2
    first, _ = calls(files, recording.run, "model")
    assert first["input"] == [{"role": "user", "content": "Review the change to cart.py."}]
    assert [each["name"] for each in first["output"][0]["toolCalls"]] == ["Bash", "Agent"]
    _, last = calls(files, recording.run, "model", "reader")
    assert [(e["role"], e["content"]) for e in last["input"] + last["output"]] == [
        ("tool", "a total"),
        ("assistant", "A total."),
    ]
    (bash,) = calls(files, recording.run, "tool")
    assert (bash["input"]["command"], bash["output"]) == ("echo 3 files", "3 files")


def test_a_transcript_adds_only_its_model_calls_to_what_hooks_told(session):
    played = session("foreground").play()
    said, now = played.files.said(played.run), datetime.now(UTC).isoformat()
    for name, lines in played.recording.transcripts.items():
        played.files.upload(name, [line | {"timestamp": now} for line in lines])

    assert [each["usage"]["tokens"] for each in played.files.packets(played.run)] == [4840, 4840]
    assert played.files.said(played.run) == said
    assert [e["details"]["toolOutputSummary"] for e in played.files.events(played.run, "tool.returned")] == [
        "3 files",
        "a total",
    ]


@pytest.mark.parametrize(
    ("story", "ended_by", "status"), [("allowed_in_dialog", "PostToolUse", "ok"), ("denied_in_dialog", "Stop", "error")]
)
def test_a_request_that_was_answered_in_the_terminal_is_withdrawn(session, story, ended_by, status):
    played = session(story).play(until=ended_by)

    assert played.reply.result(timeout=60).json() == {}
    (withdrawn,) = played.files.events(played.run, "escalation.withdrawn")
    assert withdrawn["details"]["reason"] == "It was answered in the terminal."
    assert played.api.decide(played.request["escalationId"], "reject", note="No.").status_code == 409
    assert calls(played.files, played.run, "tool")[0]["status"] == status


def test_another_tools_result_withdraws_nothing(session):
    played = session("denied_in_dialog").play(until="PostToolUse")
    assert played.decide("reject", note="No.") == {"behavior": "deny", "message": "No."}


def test_a_rejection_that_came_while_the_tool_ran_is_marked(session):
    played = session("allowed_in_dialog").play(until="PermissionRequest")
    played.decide("reject", note="No.")
    played.play()

    assert len(played.files.events(played.run, "claude-code.overruled")) == 1
    assert played.files.events(played.run, "escalation.withdrawn") == []
    assert [each["status"] for each in calls(played.files, played.run, "tool")] == ["ok"]


def test_a_subagent_waits_for_its_permission_and_a_rejection_ends_it_at_once(session):
    played = session("agent_denied_by_hook").play(until="PermissionRequest")
    played.decide("reject", note="Not today.")

    packet = played.files.packets(played.run)[1]
    assert (played.request["askedBy"], played.request["packetId"]) == ("lead", packet["packetId"])
    assert (packet["delivery"], packet["status"]) == DENIED


def test_an_approved_plan_is_sent_back_as_the_input(session):
    played = session("plan").play(until="PermissionRequest")
    given = played.recording.hook("PermissionRequest")["tool_input"]
    assert played.decide("approve") == {"behavior": "allow", "updatedInput": given}


def test_a_question_needs_all_its_answers(session):
    played = session("question").play(until="PermissionRequest")
    answered, request = played.recording.hook("PostToolUse")["tool_input"], played.request["escalationId"]

    assert played.api.decide(request, "approve").status_code == 422
    assert (
        played.api.decide(request, "edit", proposal=answered | {"answers": {"Which format?": "CSV"}}).status_code == 422
    )
    assert played.decide("edit", proposal=answered) == {"behavior": "allow", "updatedInput": answered}
