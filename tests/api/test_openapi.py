"""The OpenAPI document is kept, is true, and changes only in ways that callers can bear."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.openapi import DOCUMENT, RELEASED, breaking_changes, current
from tests.support.agents import Agents


def read(file):
    return json.loads(file.read_text())


@pytest.mark.parametrize("release", RELEASED, ids=lambda each: each.parent.name)
def test_no_change_breaks_a_caller_of_a_release(release):
    assert breaking_changes(read(release), current()) == []


def test_the_committed_document_is_up_to_date():
    is_current = read(DOCUMENT) == current()

    assert is_current, "run: python -m tests.openapi"


def receipt(document):
    return document["components"]["schemas"]["Receipt"]


def listing(document):
    return document["paths"]["/api/v1/runs"]["get"]


def decision(document):
    operation = document["paths"]["/api/v1/escalations/{escalation_id}/decision"]["post"]
    return operation["requestBody"]["content"]["application/json"]["schema"]


def rename_receipt(document):
    document.update(json.loads(re.sub(r'(?<=["/])Receipt"', 'Answer"', json.dumps(document))))


def limit(document):
    return next(each["schema"] for each in listing(document)["parameters"] if each["name"] == "limit")


def new_parameter(required):
    return {"name": "team", "in": "query", "required": required, "schema": {"type": "string"}}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda each: each["paths"].pop("/api/v1/runs"), "GET /api/v1/runs: it is gone"),
        (lambda each: listing(each)["responses"].pop("200"), "no longer answers 200"),
        (lambda each: listing(each)["parameters"].append(new_parameter(True)), "team in query is now required"),
        (lambda each: listing(each)["parameters"].clear(), "limit in query is gone"),
        (lambda each: receipt(each)["properties"].pop("accepted"), "200.accepted is gone"),
        (lambda each: receipt(each)["required"].remove("accepted"), "200.accepted is now optional"),
        (lambda each: receipt(each)["properties"]["accepted"].update(type="string"), "accepted has changed its type"),
        (lambda each: decision(each)["required"].append("note"), "body.note is now required"),
        (lambda each: decision(each)["properties"]["decision"].update(enum=["approve"]), "decision has lost a value"),
        (lambda each: decision(each)["properties"]["note"]["anyOf"][0].update(maxLength=9), "note has changed its"),
        (lambda each: decision(each).update(additionalProperties=False), "body no longer takes other fields"),
        (lambda each: limit(each).update(default=1), "limit in query has changed its default"),
        (lambda each: listing(each).update(security=[{"Cookie": []}]), "no longer takes the same token"),
        (lambda each: each["components"]["securitySchemes"].clear(), "security scheme"),
        (lambda each: listing(each).update(operationId="runs"), "it is no longer called"),
        (rename_receipt, "the schema Receipt is gone"),
        (lambda each: each["paths"].update({"/api/v1/teams": {"get": listing(each)}}), None),
        (lambda each: decision(each)["properties"]["decision"]["enum"].append("defer"), None),
        (lambda each: listing(each)["parameters"].append(new_parameter(False)), None),
        (lambda each: receipt(each)["properties"].update(took={"type": "number"}), None),
        (lambda each: decision(each)["required"].clear(), None),
    ],
)
def test_breaking_changes_are_told_from_harmless_ones(change, problem):
    changed = current()
    change(changed)

    found = breaking_changes(read(RELEASED[0]), changed)

    assert any(problem in each for each in found) if problem else found == []


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(start_server, tmp_path):
    server = start_server()
    api = server.api("admin")
    api.put_contract("refund")
    agents = Agents(api, run="r1")
    packet = agents.hand_off(payload={"amount": 900}, outputSchema={"type": "object"})
    agents.work(packet, output={})
    agents.work(agents.hand_off(consumes=[packet]), "failed")
    known = {"run_id": "r1", "packet_id": packet, "escalation_id": agents.escalate(proposal={}), "name": "refund"}
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    # Hypothesis makes so many objects that Python's default has it spend much of its time looking for garbage.
    launcher = "import gc; gc.set_threshold(100_000); from schemathesis.cli import schemathesis; schemathesis()"
    command = [sys.executable, "-c", launcher, "run", f"{server.url}/api/v1/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {api.token}", "--request-timeout", "90", "--no-color"]
    command += ["--generation-deterministic", "--max-examples", "15", "--suppress-health-check", "all"]
    command += ["--continue-on-failure"]
    # Where Hypothesis sees a build server's variables, such as CI, its own profile overrides the flags above.
    environment = {"PATH": os.environ["PATH"]}

    # The coverage phase takes ten minutes to make up the longest list of trace ids, so heartbeats are only fuzzed.
    first_pass = ["--phases", "examples,coverage,fuzzing", "--exclude-path", "/v1/heartbeat"]

    # Made-up ids reach only the 404s, so a second pass uses those of things that exist.
    second_pass = ["--phases", "fuzzing", "--include-path-regex", r"\{|/v1/heartbeat"]
    for parameters, flags in (({}, first_pass), (known, second_pass)):
        fixed = [f'"path.{name}" = "{value}"' for name, value in parameters.items()]
        (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", '"query.wait" = 0', *fixed]))
        done = subprocess.run([*command, *flags], cwd=tmp_path, env=environment, capture_output=True, text=True)

        assert done.returncode == 0, done.stdout + done.stderr
