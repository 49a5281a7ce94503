"""Claude Code's requests for permission, against a real server."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import eventually

ASKED = {
    "session_id": "s",
    "hook_event_name": "PermissionRequest",
    "tool_name": "Bash",
    "tool_input": {"command": "rm -r build"},
}


@pytest.fixture
def admin(server):
    return server.new_project()[1]


@pytest.mark.parametrize(
    ("decision", "fields", "answer"),
    [
        ("approve", {}, {"behavior": "allow"}),
        ("edit", {"proposal": {"command": "ls"}}, {"behavior": "allow", "updatedInput": {"command": "ls"}}),
        ("reject", {"note": "Keep it."}, {"behavior": "deny", "message": "Keep it."}),
        ("respond", {"note": "Use make clean."}, {"behavior": "deny", "message": "Use make clean."}),
    ],
)
def test_the_reply_carries_the_decision(admin, decision, fields, answer):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(admin.post, "hooks/claude-code?timeout=60", ASKED)
        (asked,) = eventually(lambda: admin.items("escalations?state=open"))
        assert admin.decide(asked["escalationId"], decision, **fields).status_code == 200

    assert (asked["question"], asked["proposal"]) == ("May lead use Bash? rm -r build", ASKED["tool_input"])
    assert waiting.result().json() == {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": answer}}
    assert admin.items("escalations")[0]["collected"]


def test_with_no_decision_in_time_it_is_withdrawn_and_there_is_no_opinion(admin):
    reply = admin.post("hooks/claude-code?timeout=0.2", ASKED)

    assert (reply.status_code, reply.json()) == (200, {})
    assert [each["state"] for each in admin.items("escalations")] == ["withdrawn"]


def test_it_is_withdrawn_when_claude_code_hangs_up(server, admin):

    body = json.dumps(ASKED)
    head = f"POST /api/v1/hooks/claude-code HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {admin.token}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: admin.items("escalations?state=open"))

    assert eventually(lambda: admin.items("escalations?state=withdrawn"))


def test_a_subagents_request_is_on_its_packet(admin):
    spawn = {"tool_name": "Agent", "tool_use_id": "t", "tool_input": {"subagent_type": "Explore", "prompt": "Look."}}
    admin.post("hooks/claude-code", ASKED | spawn | {"hook_event_name": "PreToolUse"})
    admin.post("hooks/claude-code?timeout=0.2", ASKED | {"agent_id": "a1", "agent_type": "Explore"})

    ((asked,), (packet,)) = admin.items("escalations"), admin.items("runs/s/packets")
    assert (asked["askedBy"], asked["packetId"]) == ("Explore", packet["packetId"])


@pytest.mark.parametrize(("body", "status"), [(b"{", 400), (b"[]", 422), (b'{"hook_event_name": "Stop"}', 422)])
def test_a_body_that_is_no_hook_is_refused(admin, body, status):
    assert admin.post("hooks/claude-code", body).status_code == status
