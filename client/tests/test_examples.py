"""The examples, and the programs in the guide, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PATIENCE, eventually

CLIENT = Path(__file__).resolve().parent.parent
GUIDE = (CLIENT.parent / "docs/guides/connecting.md").read_text()
PRINTS = {
    "refund.py": "Refunded 900 EUR.\n",
    "refund_asyncio.py": "Refunded 900 EUR.\n",
    "refund_once.py": "Refunded 900 EUR.\nAlready done: Refunded 900 EUR.\n",
    "pay_with_proof.py": (
        "Refused 950 EUR: This is not the proposal that was approved.\nRefunded 900 EUR.\nAlready paid.\n"
    ),
    "langgraph_interrupt.py": "Refunded 900 EUR.\n",
    "langchain_middleware.py": "Refunded 900 EUR.\nWrote: Sorry about the vase.\n",
    "openai_agents_approval.py": "Refunded 900 EUR.\n",
    "pydantic_ai_approval.py": "Refunded 900 EUR.\n",
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def run_approving(person, *command):
    """Runs a program while approving whatever it asks. Returns what it printed, and the one run that it asked in."""
    earlier = {question["escalationId"] for question in person.inbox()}
    runs = set()

    def approve_until_it_ends():
        for question in person.inbox():
            if question["escalationId"] not in earlier:
                person.decide(question, "approve").raise_for_status()
                runs.add(question["runId"])
        return process.poll() is not None

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            eventually(approve_until_it_ends)
        finally:
            process.kill()
        printed = process.stdout.read()
    assert (process.returncode, len(runs)) == (0, 1), printed
    return printed, runs.pop()


@pytest.mark.parametrize("name", sorted({path.name for path in CLIENT.glob("examples/*.py")} - {"spans.py"}))
def test_an_example_pays_once_approved(person, name, monkeypatch):
    monkeypatch.setenv("TRANSOM_PROJECT", "shop")
    printed, run_id = run_approving(person, sys.executable, CLIENT / "examples" / name)

    assert printed == PRINTS[name]
    assert eventually(lambda: person.packets(run_id))[0]["target"] == "clerk"


def test_the_guides_first_program_makes_a_sound_run(person):
    _, run_id = run_approving(person, sys.executable, "-c", blocks("python")[0])

    [packet] = eventually(lambda: person.read("runs", run_id)["finished"] and person.packets(run_id))
    assert (packet["status"], packet["result"]["output"], packet["findings"]) == ("completed", {"refunded": 900}, [])


@needs("curl")
def test_the_guides_curl_commands_make_a_sound_run(person):
    script = "".join(block for block in blocks("sh") if "curl" in block)

    printed, run_id = run_approving(person, "sh", "-ec", script)

    [packet] = person.packets(run_id)
    assert '"approved"' in printed
    assert (packet["status"], packet["owner"], packet["findings"]) == ("completed", "clerk", [])


@needs("node")
def test_the_guides_node_program_sends_a_packet(person):
    subprocess.run(["node", "--input-type=module", "-e", blocks("js")[0]], check=True, timeout=PATIENCE)

    assert [(packet["source"], packet["target"]) for packet in person.packets("from-node")] == [("planner", "coder")]


@needs("node")
def test_mailman_is_forwarded_although_transom_was_away_while_it_ran(relay, person, unique):
    recording = CLIENT.parent / "tests/data/captures/ahp/packets-complete.jsonl"
    command = ["node", CLIENT / "tests/replay_mailman.mjs", recording, f"{unique} #1"]
    relay.cut()

    with subprocess.Popen(
        command, env={**os.environ, "TRANSOM_URL": relay.url}, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"played\n"
        assert b"not answering" in process.stderr.readline()
        relay.mend()
        assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == (b"", 0)

    packets = person.packets(f"{unique} #1")
    tasks = {packet["taskId"]: (packet["delivery"], packet["status"]) for packet in packets}
    assert len(packets) == 13
    assert tasks["unit-tests"] == ("acknowledged", "completed")
    assert tasks["deploy-staging"] == tasks["reindex"] == ("acknowledged", "failed")
    assert tasks["translate-ui"] == tasks["gpu-tests"] == ("rejected", "cancelled")
