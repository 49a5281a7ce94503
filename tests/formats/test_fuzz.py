"""Mutated copies of the recordings. TRANSOM_FUZZ_ROUNDS=500 runs a longer search."""

import copy
import json
import os
import random

import pytest

from handoffs.ingest.imports.hooks import take_hook
from handoffs.protocol.events import Sender
from handoffs.protocol.refusals import Refused
from tests.formats import test_ahp, test_chat
from tests.formats import test_claude_code as claude
from tests.formats.recorded import DATA, JSON_FILES, MAILMAN, items_of
from tests.formats.test_claude_code_recordings import Recording

ROUNDS = int(os.environ.get("TRANSOM_FUZZ_ROUNDS", "6"))
ODD = [
    *(None, True, False, 0, -1, 1.5, 10**30, 1e308, float("nan"), "", " ", ".", "\x00", "\ud800", "x" * 300),
    *("transom:x", "a/b", "(-> )", "9999-12-31T23:59:59Z", "0001-01-02T00:00:01Z", "tool", "user", "Agent", "task.ack"),
    *([], [None], [[]], [{}], {}, {"a": {}}, [{"type": "tool_use"}], json.loads("[" * 97 + "]" * 97)),
]
RECORDINGS = {path.name: items_of(path) for path in JSON_FILES} | {
    "whole": [test_ahp.WHOLE | {"status": each, "result": {"output": 1}} for each in ("assigned", "running", "failed")],
    "group": test_chat.GROUP,
    "magentic": test_chat.MAGENTIC,
    "subagent": [
        *claude.SAMPLE,
        claude.call(12, "Read", agent="a01"),
        claude.line(300, "assistant", "Ja.", agent="a01"),
        claude.answer(301, "m1", 5),
        *claude.fetched(302, "completed", as_text=False),
    ],
}


def mutated(value, chance):
    value = copy.deepcopy(value)
    places, unvisited = [], [value]
    while unvisited:
        holder = unvisited.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            unvisited += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = chance.choice(places)
    other, other_key = chance.choice(places)
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(chance.choice([*ODD, other[other_key]]))
    return value


def read_back(importer, receipt):
    for run in receipt.get("runIds", ()):
        importer.run(run)
        importer.packets(run)


@pytest.mark.database
@pytest.mark.parametrize("name", RECORDINGS)
def test_a_mutated_record_costs_no_other(elsewhere, name):
    items = RECORDINGS[name][:30]
    for seed in range(ROUNDS):
        chance, importer = random.Random(f"{name} {seed}"), elsewhere()
        harmed = set(chance.sample(range(1, len(items)), len(items) // 2))
        if name in ("whole", "packets.jsonl"):
            # These repeat a packet, and the first to give an id other content has it.
            harmed = {len(items) - 1}
        receipt = importer.upload(
            name, [mutated(each, chance) if at in harmed else each for at, each in enumerate(items)]
        )

        assert {each["line"] - 1 for each in receipt["refused"]} <= harmed, seed
        assert receipt["accepted"] + receipt["duplicates"] + len(receipt["refused"]) == len(items), seed
        read_back(importer, receipt)
        read_back(importer, importer.upload(name, items) if name != "whole" else {})


@pytest.mark.database
@pytest.mark.parametrize(
    "path", [*JSON_FILES, MAILMAN / "traces.db", DATA / "captures/openai-agents/009.pb"], ids=lambda path: path.name
)
def test_mutated_bytes_are_answered(elsewhere, path):
    for seed in range(ROUNDS):
        chance, importer, content = random.Random(f"{path.name} {seed}"), elsewhere(), bytearray(path.read_bytes())
        for _ in range(chance.randint(1, 8)):
            at = chance.randrange(len(content))
            patch = chance.choice([chance.randbytes(2), b"", b"\n", b"{", b"[", b'"', b"]}"])
            content[at : at + (len(patch) if path.suffix in (".db", ".pb") else chance.choice([0, 1, 40]))] = patch
        reply = importer.post(path.name, bytes(content))

        assert reply.status_code in (200, 422), (seed, reply.content)
        read_back(importer, reply.json())


def test_mutated_hooks_are_taken_or_refused(files, project):
    own = {"agent_id": "a1", "agent_type": "general-purpose"}
    hooks = [
        {"hook_event_name": "UserPromptSubmit", "prompt": "Go.", "cwd": "/app"},
        {"hook_event_name": "PreToolUse", **claude.spawn("german")},
        {"hook_event_name": "SubagentStart", **own},
        {"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": "ls"}, **own},
        *Recording("question").hooks[1:4],
        {"hook_event_name": "SubagentStop", "last_assistant_message": "Ja.", **own},
        {
            "hook_event_name": "PostToolUse",
            **claude.spawn("german", tool_response={"agentId": "a1", "totalDurationMs": 5}),
        },
        {"hook_event_name": "SessionEnd"},
    ]
    for seed in range(ROUNDS * 2):
        chance, taken = random.Random(seed), 0
        for hook in hooks:
            try:
                take_hook(project.pk, mutated(hook, chance), Sender("fuzz", "fuzz"), f"run-{seed}", 1000)
                taken += 1
            except Refused as refusal:
                assert refusal.code in ("invalid_event", "limit_exceeded")
        assert taken
    read_back(files, {"runIds": files.run_ids()})
