"""Time and peak memory of a large import: python -m tests.formats.benchmark_import FORMAT MEGABYTES"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from tests.support.server import ROOT

START = 1_790_000_000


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


def main(kind, megabytes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.json")
        with path.open("w") as file:
            # The chat is one array on one line, and the others are JSON Lines.
            opening, between, closing = ('{"messages": [', ",", "]}") if kind == "chat" else ("", "\n", "\n")
            for number, item in enumerate(items(kind)):
                file.write((between if number else opening) + json.dumps(item))
                if file.tell() >= megabytes * 1_000_000:
                    break
            file.write(closing)
        started = time.monotonic()
        command = [sys.executable, str(ROOT / "manage.py"), "import", str(path)]
        subprocess.run(command, env={**os.environ, "TRANSOM_DATA_DIR": f"{folder}/data"}, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, peak = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    print(f"{kind}, {megabytes} MB: {time.monotonic() - started:.0f} s, {cpu:.0f} s of CPU, {peak:.0f} MiB at most")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
