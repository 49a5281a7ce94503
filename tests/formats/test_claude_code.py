"""Transcripts, and the hooks that need no person."""

import pytest

from tests.formats.recorded import SAMPLES, items_of

DONE, LOST = ("acknowledged", "completed"), ("unacknowledged", "pending")
SAMPLE = items_of(SAMPLES / "claude-code.jsonl")
SESSION = SAMPLE[0]["sessionId"]


def line(second, kind, content, agent=None, **more):
    common = {"type": kind, "uuid": f"line-{second}", "sessionId": SESSION, "isSidechain": bool(agent)}
    when = f"2026-03-01T09:{second // 60:02}:{second % 60:02}Z"
    return common | {"timestamp": when, "agentId": agent, "message": {"role": kind, "content": content}} | more


def call(second, tool, agent=None, **given):
    return line(
        second, "assistant", [{"type": "tool_use", "id": f"call-{second}", "name": tool, "input": given}], agent
    )


def result(second, called, text="", is_error=False, **response):
    block = {"type": "tool_result", "tool_use_id": f"call-{called}", "content": text, "is_error": is_error}
    return line(second, "user", [block], toolUseResult=response)


def notice(agent, status="completed"):
    said = f"<task-id>{agent}</task-id><status>{status}</status><result>Hm.</result>"
    return f"<task-notification>{said}</task-notification>"


def delegated(files):
    return [each[1:] for each in files.handoffs(SESSION) if each[0] == "lead"]


def test_the_sample(files):
    assert files.run_of("session.jsonl", SAMPLE) == SESSION

    assert delegated(files) == [("german", *DONE), ("french", *DONE), ("german", *LOST), ("Explore", *DONE)]
    assert files.run(SESSION)["name"].startswith("Claude Code: Translate the manual")
    assert files.run(SESSION)["firstBreak"]["agent"] == "german"
    assert files.findings(SESSION) == {"unacknowledged", "tainted"}
    assert files.packets(SESSION)[-1]["result"]["resultSummary"] == "Two links are broken."
    assert [speaker for speaker, _ in files.said(SESSION)] == ["user", "lead"]


def test_a_transcript_that_grows_ends_up_as_if_it_came_whole(files, elsewhere):
    for length in range(1, len(SAMPLE) + 1):
        assert files.upload("session.jsonl", SAMPLE[:length])["accepted"] == 1
    whole = elsewhere()
    whole.upload("session.jsonl", SAMPLE)

    assert files.packets(SESSION) == whole.packets(SESSION)
    assert files.run(SESSION)["counts"] == whole.run(SESSION)["counts"]


@pytest.mark.parametrize(
    "sign",
    [
        line(300, "user", notice("a01")),
        line(300, "user", '<teammate-message teammate_id="german" color="blue">Done.</teammate-message>'),
        line(300, "assistant", "The glossary is done.", agent="a01"),
        {"type": "attachment", "timestamp": "2026-03-01T09:05:00Z", "attachment": {"prompt": notice("a01")}},
    ],
    ids=["notification", "teammate", "sidechain", "attachment"],
)
def test_a_later_sign_of_life_answers_a_message(files, sign):
    files.upload("session.jsonl", [*SAMPLE, sign])
    assert delegated(files)[2] == ("german", *DONE)


def test_another_agents_sign_of_life_does_not(files):
    files.upload("session.jsonl", [*SAMPLE, line(300, "user", notice("a02")), line(301, "user", notice("shell-7"))])
    assert delegated(files)[2] == ("german", *LOST)


@pytest.mark.parametrize(
    ("after", "state"),
    [
        ([], LOST),
        ([result(2, 1, status="async_launched", agentId="a")], ("acknowledged", "running")),
        (
            [result(2, 1, status="async_launched", agentId="a"), line(3, "user", notice("a", "failed"))],
            ("acknowledged", "failed"),
        ),
        ([result(2, 1, "The API is down.", is_error=True)], ("acknowledged", "failed")),
        ([result(2, 1, "The user doesn't want to proceed", is_error=True)], ("withdrawn", "cancelled")),
    ],
)
def test_how_a_task_ends(files, after, state):
    files.upload("s.jsonl", [line(0, "user", "Go."), call(1, "Task", subagent_type="Plan", prompt="Plan it."), *after])
    assert delegated(files) == [("Plan", *state)]


def test_a_message_that_could_not_be_queued_is_rejected(files):
    files.upload("s.jsonl", [call(1, "SendMessage", to="nobody", message="Hi"), result(2, 1, success=False)])
    assert delegated(files) == [("nobody", "rejected", "cancelled")]


@pytest.mark.parametrize("step", [1, -1], ids=["session first", "subagent first"])
def test_a_subagents_own_file_joins_its_session(files, step):
    own = [
        line(11, "user", "Translate docs/manual.md into German.", agent="a01"),
        call(12, "Read", agent="a01", file_path="docs/manual.md"),
        call(13, "Agent", agent="a01", subagent_type="Explore", prompt="Find the terms."),
        line(190, "assistant", "Fertig.", agent="a01"),
    ]
    for name, lines in [("session.jsonl", SAMPLE), ("agent-a01.jsonl", own)][::step]:
        assert files.run_of(name, lines) == SESSION

    (read,) = files.events(SESSION, "tool.invoked")
    german = next(each for each in files.packets(SESSION) if each["target"] == "german")
    assert (read["actor"], read["packetId"]) == ("german", german["packetId"])
    assert ("german", "Explore", *LOST) in files.handoffs(SESSION)
    assert files.rooms(SESSION) == {"user": {"user"}, "lead": {"lead", "german", "french", "Explore"}}


def test_an_old_sidechain_is_known_by_its_prompt(files):
    chain = [line(2, "user", "Plan it."), line(3, "assistant", "A plan.", parentUuid="line-2")]
    files.upload(
        "s.jsonl",
        [call(1, "Task", subagent_type="Plan", prompt="Plan it."), *(each | {"isSidechain": True} for each in chain)],
    )
    assert files.said(SESSION) == [("Plan", "A plan.")]


def test_what_nobody_typed_is_no_prompt(files):
    lines = [
        {"type": "summary", "summary": "Earlier work", "leafUuid": "x"},
        line(1, "user", "Caveat: local commands follow.", isMeta=True),
        line(2, "user", "<command-name>/model</command-name>"),
        line(3, "user", [{"type": "text", "text": "<ide_opened_file>a.py"}, {"type": "text", "text": "Fix it."}]),
        line(4, "assistant", [{"type": "thinking", "thinking": "Hm."}]),
        line(5, "assistant", "Fixed."),
        line(5, "assistant", "Fixed.", gitBranch="other"),
    ]
    run = files.run_of("s.jsonl", lines)
    assert (files.said(run), files.handoffs(run)) == (
        [("user", "Fix it."), ("lead", "Fixed.")],
        [("user", "lead", *DONE)],
    )


@pytest.fixture
def hook(server):
    """Sends hooks of one session to a real server, as the route keeps its own threads."""
    from tests.formats.conftest import Importer

    _, api = server.new_project()

    def send(kind, **fields):
        reply = api.post("hooks/claude-code", {"session_id": SESSION, "hook_event_name": kind, **fields})
        assert (reply.status_code, reply.json()) == (200, {})

    send.files = Importer(api)
    return send


def spawn(name, **more):
    given = {"name": name, "subagent_type": "general-purpose", "description": f"Write {name}", "prompt": name}
    return {"tool_name": "Agent", "tool_use_id": name, "tool_input": given, **more}


def test_hooks_follow_a_subagent_from_start_to_stop(hook):
    own = {"agent_id": "a1", "agent_type": "general-purpose"}
    hook("UserPromptSubmit", prompt="Write the manual.")
    hook("PreToolUse", **spawn("german"))
    hook("PreToolUse", **spawn("german"))
    assert delegated(hook.files) == [("german", "awaiting", "pending")]
    hook("SubagentStart", **own)
    assert delegated(hook.files) == [("german", "acknowledged", "running")]
    hook("SubagentStop", last_assistant_message="Fertig.", **own)
    assert delegated(hook.files) == [("german", *DONE)]
    hook("PostToolUse", **spawn("german", tool_response={"status": "completed", "agentId": "a1"}))
    hook("SubagentStop", agent_id="compaction", agent_type="", last_assistant_message="A summary.")
    hook("Stop", last_assistant_message="Written.")
    hook("SessionEnd")

    assert hook.files.said(SESSION) == [("user", "Write the manual."), ("german", "Fertig."), ("lead", "Written.")]
    assert hook.files.run(SESSION)["finished"] and hook.files.findings(SESSION) == set()


def test_two_subagents_of_one_type_that_start_in_the_other_order_are_put_right(hook):
    hook("PreToolUse", **spawn("german"))
    hook("PreToolUse", **spawn("french"))
    for agent in ("fr", "de"):
        hook("SubagentStart", agent_id=agent, agent_type="general-purpose")
    hook("SubagentStop", agent_id="fr", agent_type="general-purpose", last_assistant_message="Fini.")
    hook("PostToolUse", **spawn("french", tool_response={"status": "completed", "agentId": "fr"}))

    assert delegated(hook.files) == [("german", "acknowledged", "running"), ("french", *DONE)]
    assert hook.files.said(SESSION) == [("french", "Fini.")]


def test_a_message_that_nobody_takes_up_is_lost_when_the_session_ends(hook):
    sent = {"tool_name": "SendMessage", "tool_use_id": "m", "tool_input": {"to": "german", "message": "More."}}
    hook("PostToolUse", tool_response={"success": True}, **sent)
    hook("SessionEnd")
    assert delegated(hook.files) == [("german", *LOST)]


@pytest.mark.parametrize(("reporter", "outcome"), [("a1", DONE), ("a2", LOST)])
def test_a_message_to_an_id_is_not_answered_by_another_agent_of_that_type(files, reporter, outcome):
    session = [
        call(1, "Agent", subagent_type="Explore", prompt="Find the tests."),
        result(2, 1, status="completed", agentId="a1"),
        call(3, "Agent", subagent_type="Explore", prompt="Find the docs."),
        result(4, 3, status="async_launched", agentId="a2"),
        call(5, "SendMessage", to="a1", message="And the fixtures."),
        result(6, 5, success=True),
        line(7, "user", notice(reporter)),
    ]
    files.upload("session.jsonl", session)
    assert delegated(files)[2] == ("Explore", *outcome)


def fetched(second, status, as_text):
    task = {"task_id": "a", "status": status, "output": "All is well."}
    tagged = "\n".join(f"<{tag}>{value}</{tag}>" for tag, value in task.items())
    return [
        call(second, "TaskOutput", task_id="a"),
        result(second + 1, second, tagged, **{} if as_text else {"task": task}),
    ]


LAUNCHED = [
    call(1, "Task", subagent_type="Plan", prompt="Plan it."),
    result(2, 1, status="async_launched", agentId="a"),
]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("status", "state"),
    [("running", "running"), ("completed", "completed"), ("failed", "failed"), ("killed", "cancelled")],
)
def test_task_output_ends_a_background_subagent(files, status, state, as_text):
    files.upload("s.jsonl", [*LAUNCHED, *fetched(3, "running", as_text), *fetched(5, status, as_text)])
    assert delegated(files) == [("Plan", "acknowledged", state)]


def test_fetching_a_result_again_answers_no_message(files):
    sent = [call(5, "SendMessage", to="a", message="More."), result(6, 5, success=True)]
    files.upload("s.jsonl", [*LAUNCHED, *fetched(3, "completed", False), *sent, *fetched(7, "completed", False)])
    assert delegated(files) == [("Plan", *DONE), ("Plan", *LOST)]


def answer(second, message, output_tokens, **more):
    said = line(second, "assistant", [{"type": "text", "text": f"Part {second}."}], **more)
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output_tokens}
    said["message"] |= {"id": message, "model": "claude-sonnet-4-5", "usage": usage}
    return said


def test_an_answer_counts_once_however_its_lines_arrive(files):
    lines = [line(0, "user", "Go."), answer(1, "m1", 1), answer(2, "m1", 30), answer(3, "m2", 5), answer(4, "m1", 30)]
    lines.append(answer(5, "m3", 7, forkedFrom={"sessionId": "earlier"}))
    for length in range(1, len(lines) + 1):
        files.upload("s.jsonl", lines[:length])

    usage = files.run(SESSION)["usage"]
    assert (usage["inputTokens"], usage["outputTokens"]) == (200, 35)
    first, _ = files.api.items(f"packets/{files.packets(SESSION)[0]['packetId']}/calls")
    assert first["output"] == [{"role": "assistant", "content": "Part 1.\nPart 2."}]
