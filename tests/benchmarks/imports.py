"""The time and the peak memory of `transom import` on a very large file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from tests.benchmarks.harness import Figure
from tests.support.agents import START
from tests.support.server import Server

MEGABYTES = 500


def claude_code(number):
    """A turn that reads five files of 20 kB and delegates once."""
    yield "user", f"Review part {number}.", {}
    for step in range(6):
        call, tool = f"call-{number}-{step}", "Read" if step else "Agent"
        given = {"subagent_type": "Explore", "prompt": f"Look at part {number}."}
        yield "assistant", [{"type": "tool_use", "id": call, "name": tool, "input": given}], {}
        read = [{"type": "tool_result", "tool_use_id": call, "content": "a line of source\n" * 1200}]
        yield "user", read, {"toolUseResult": {"status": "completed"}}
    yield "assistant", "It is fine.", {}


def items(kind):
    for number in count():
        if kind == "claude-code":
            for step, (speaker, content, more) in enumerate(claude_code(number)):
                where = {"uuid": f"{number}-{step}", "sessionId": "s", "timestamp": START + number * 20 + step}
                yield {"type": speaker, "message": {"content": content}, **where, **more}
        elif kind == "chat":
            yield {"name": f"agent-{number % 5}", "content": f"Point {number}. " + "More words. " * 400}
        else:
            common = {"taskId": f"task-{number}", "timestamp": START + number, "payload": {"text": "x" * 2000}}
            ask = {"packetId": f"ask-{number}", "type": "task.assign", "sender": "planner", "target": "coder"}
            yield common | ask
            answer = {"packetId": f"answer-{number}", "type": "task.result", "sender": "coder", "target": "planner"}
            yield common | answer | {"parentPacketId": f"ask-{number}"}


def write(path, kind):
    # The chat is one array on one line, and the others are JSON Lines.
    opening, between, closing = ('{"messages": [', ",", "]}") if kind == "chat" else ("", "\n", "\n")
    with path.open("w") as file:
        for number, item in enumerate(items(kind)):
            file.write((between if number else opening) + json.dumps(item))
            if file.tell() >= MEGABYTES * 1_000_000:
                break
        file.write(closing)


def measure():
    for kind, name in (("claude-code", "Claude Code transcript"), ("chat", "chat"), ("mailman", "Mailman log")):
        with tempfile.TemporaryDirectory() as folder:
            server, path = Server(folder), Path(folder, "large.json")
            write(path, kind)
            began = time.perf_counter()
            process = subprocess.Popen([*server.command, "import", path], env=server.environment, stdout=sys.stderr)
            _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            value = f"{time.perf_counter() - began:.0f} s, {used.ru_maxrss * 1024 / 1e6:.0f} MB at most"
        yield Figure(f"Importing a {name} of {MEGABYTES} MB", "bounded memory", value)
