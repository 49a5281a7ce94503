"""Records the hooks and transcripts of real Claude Code sessions, for tests/formats/test_claude_code_recordings.py.

    python claude_sessions.py [STORY...]    # in the environment of requirements-openai2.txt

Each story runs in a network namespace with only loopback, an empty environment and a scratch home.
"""

import asyncio
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

import claude_agent_sdk as sdk
from claude_stories import MODEL, Messages, delegate, start_loopback, stream

RECORDINGS = Path(__file__).resolve().parents[1] / "data/claude_code"
HOOKS = (
    *("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied"),
    *("SubagentStart", "SubagentStop", "Stop", "StopFailure", "SessionEnd"),
)
USAGE = {"input_tokens": 100, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 300, "output_tokens": 1}
scripts, replies, hooks, answered = {}, [], [], []


class Server(Messages):
    """The model and the receiver of hooks. A line of a script may be a function of the request's text."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        (self.hook if self.path == "/hook" else self.model)(json.loads(text), text)

    def hook(self, hook, _):
        hooks.append(hook)
        reply = {}
        if hook["hook_event_name"] == "PermissionRequest":
            if not replies:
                time.sleep(600)
            decision = replies.pop(0)(hook["tool_input"])
            reply = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}
        self.answer(200, "application/json", json.dumps(reply))

    def model(self, request, text):
        [name] = [name for name in scripts if f"You are the {name}." in str(request["system"])]
        line = (scripts[name] or ["Nothing more."])[0]
        if isinstance(line, int):
            error = {"type": "invalid_request_error", "message": "The request was refused."}
            self.answer(line, "application/json", json.dumps({"type": "error", "error": error}))
            return
        del scripts[name][:1]
        answered.append(name)
        events = list(stream(line(text) if callable(line) else line))
        events[0][1]["message"]["usage"] = USAGE
        body = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events)
        self.answer(200, "text/event-stream", body)


def bash(command):
    return "Bash", {"command": command, "description": "Run it"}


def stop_task(request):
    return [("TaskStop", {"task_id": re.search(r"agentId: (\w+)", request)[1]})]


def allow(**more):
    return lambda given: {"behavior": "allow", "updatedInput": given | more}


def deny(_):
    return {"behavior": "deny", "message": "Not today."}


READ = delegate("reader", "Say what changed.")
LATER = "Agent", READ[1] | {"run_in_background": True}
OPTIONS = [{"label": "CSV", "description": "Opens in a spreadsheet"}, {"label": "JSON", "description": "For programs"}]
COLUMNS = [{"label": each, "description": f"The order's {each.lower()}"} for each in ("Date", "Total", "Buyer")]
QUESTIONS = [
    {"question": "Which format?", "header": "Format", "multiSelect": False, "options": OPTIONS},
    {"question": "Which columns?", "header": "Columns", "multiSelect": True, "options": COLUMNS},
]
PLAN = "# Export orders\n\n1. Add `export.py`.\n2. Test it with **two** orders.\n"


def write_plan(request):
    return [("Write", {"file_path": re.search(r"/[\w/.-]+/plans/[\w-]+\.md", request)[0], "content": PLAN})]


# `replies` answers the PermissionRequest hooks. With `dialog` they stay open, and Claude Code's own prompt is answered.
STORIES = {
    "foreground": {"lead": [[bash("echo 3 files"), READ], "Merge it."], "reader": [[bash("echo a total")], "A total."]},
    "background": {"lead": [[LATER], "It is at work.", "Merge it."], "reader": [[bash("sleep 1")], "A total."]},
    "task_stop": {"lead": [[LATER], stop_task, "I stopped it."], "reader": [[bash("sleep 20")], "A total."]},
    "api_error": {"lead": [400]},
    "subagent_api_error": {"lead": [[READ], "I could not read it."], "reader": [400]},
    "agent_denied_by_rule": {"lead": [[READ], "I may not."], "reader": [], "permissions": {"deny": ["Agent(reader)"]}},
    "agent_denied_by_hook": {
        "lead": [[READ], "I may not."],
        "reader": [],
        "permissions": {"ask": ["Agent"]},
        "replies": [deny],
    },
    "agent_denied_in_dialog": {
        "lead": [[READ], "I may not."],
        "reader": [],
        "permissions": {"ask": ["Agent"]},
        "dialog": False,
    },
    "allowed_in_dialog": {"lead": [[bash("touch made")], "Made."], "dialog": True},
    "denied_in_dialog": {"lead": [[bash("touch made")], [bash("echo no")], "I may not."], "dialog": False},
    "plan": {"lead": [write_plan, [("ExitPlanMode", {})], "Starting."], "mode": "plan", "replies": [allow()]},
    "edited_plan": {
        "lead": [write_plan, [("ExitPlanMode", {})], "Starting."],
        "mode": "plan",
        "replies": [allow(plan="Only add `export.py`.")],
    },
    "question": {
        "lead": [[("AskUserQuestion", {"questions": QUESTIONS})], "CSV it is."],
        "replies": [allow(answers={"Which format?": "CSV", "Which columns?": "Date, Total"})],
    },
}


def is_kept(line):
    """Most of a transcript is Claude Code's own prompts and its tools' descriptions."""
    is_bulk = line["type"] in ("attachment", "api-request-shape", "api-request-blob", "api-request")
    return not is_bulk or line.get("attachment", {}).get("type") == "queued_command"


async def play(story):
    scripts.update({name: story[name] for name in ("lead", "reader") if name in story})
    replies.extend(story.get("replies", []))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"

    async def dialog(*_):
        await asyncio.sleep(1 if "dialog" in story else 10)
        return sdk.PermissionResultAllow() if story.get("dialog") else sdk.PermissionResultDeny(message="No.")

    settings = {
        "hooks": {each: [{"hooks": [{"type": "http", "url": f"{url}/hook"}]}] for each in HOOKS},
        "permissions": {"allow": ["Bash(echo:*)", "Bash(sleep:*)"]} | story.get("permissions", {}),
    }
    options = sdk.ClaudeAgentOptions(
        model=MODEL,
        system_prompt="You are the lead.",
        agents={"reader": sdk.AgentDefinition("The reader", "You are the reader.")},
        settings=json.dumps(settings),
        permission_mode=story.get("mode", "default"),
        can_use_tool=dialog,
        env={"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query("Review the change to cart.py.")
        async for _ in client.receive_response():
            pass
    folder = Path.home() / ".claude/projects"
    files = {path.name: [json.loads(line) for line in path.open()] for path in sorted(folder.rglob("*.jsonl"))}
    files = {name: list(filter(is_kept, lines)) for name, lines in files.items()}
    print(json.dumps({"hooks": hooks, "transcripts": files, "answered": answered}))


def record(name):
    with tempfile.TemporaryDirectory() as home:
        text = subprocess.check_output(
            ["unshare", "--map-root-user", "--net", sys.executable, Path(__file__).resolve(), "--isolated", name],
            env={"HOME": home, "TMPDIR": home, "PATH": os.defpath},
            cwd=home,
            stdin=subprocess.DEVNULL,
            timeout=120,
            text=True,
        )
    # Claude Code also writes the scratch home with dashes.
    text = re.sub(re.sub(r"[\W_]", ".", home), "/app", text)
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--isolated"]:
        start_loopback()
        asyncio.run(play(STORIES[sys.argv[2]]))
    else:
        for each in sys.argv[1:] or STORIES:
            record(each)
