"""The log is the whole truth: a rebuild, a restore and a replay all arrive at the same state."""

import json

import pytest

from handoffs.actions.rebuild import rebuild
from handoffs.ingest.exports import export_lines
from handoffs.models import Project
from handoffs.queries.snapshots import snapshot
from handoffs.store import derived


@pytest.fixture
def eventful(agents, api, clock):
    admin = api("admin")
    admin.put_contract("pay", route={"target": "payer"}, onViolation="escalate", payloadSchema={"maximum": 500})
    agents.send("agent.joined", actor="payer", room="treasury")
    agents.acknowledge("early", "coder")
    lost = agents.hand_off(idempotencyKey="k")
    clock.advance(61)
    retry = agents.hand_off(idempotencyKey="k", outputSchema={"type": "number"})
    agents.acknowledge(lost)
    agents.work(retry, output="text")
    held = agents.hand_off(target="payer", payload=900, consumes=[retry])
    admin.decide(agents.packet(held)["escalationId"], "edit", proposal=90)
    agents.escalate(held, expiresInMs=1_000)
    clock.advance(2)
    agents.send("packet.created", "early", "planner", target="coder")
    admin.post("packets/early/verdict", {"verdict": "FAIL"})
    agents.escalate("early")
    agents.send("run.finished")
    return agents


def everything(api, run):
    return api.read(f"runs/{run}"), api.items(f"runs/{run}/packets"), api.items("escalations")


def rows():
    stored = [row for table in derived.TABLES for row in table.objects.values()]
    return sorted(repr({name: value for name, value in row.items() if name not in ("id", "version")}) for row in stored)


def test_a_rebuild_changes_nothing(eventful, project):
    before = rows()

    assert rebuild(project.pk) == len(eventful.api.items("events"))

    assert rows() == before


def test_an_admins_import_restores_a_run_exactly(eventful, api, project, clock):
    export = "".join(export_lines(snapshot(project, eventful.run))).encode()
    elsewhere = api("admin", Project.objects.create(name="elsewhere"))

    receipts = [elsewhere.post("imports?filename=run.jsonl", export).json() for _ in range(2)]
    clock.advance(3_600)

    restored, original = everything(elsewhere, eventful.run), everything(eventful.api, eventful.run)
    # A decision that came in a file is no proof that anyone approved.
    proofs = [[each["decision"].pop("proof") for each in side[2] if each["decision"]] for side in (restored, original)]
    reasons = [
        [each["decision"].pop("noProof") for each in side[2] if each["decision"]] for side in (restored, original)
    ]
    assert (any(proofs[0]), any(proofs[1]), any(reasons[0])) == (False, True, True)
    assert restored == original
    assert [(each["accepted"] > 0, each["refused"]) for each in receipts] == [(True, []), (False, [])]


def test_anyone_elses_import_decides_nothing(eventful, api, project):
    export = "".join(export_lines(snapshot(project, eventful.run))).encode()
    elsewhere = api("agent", Project.objects.create(name="elsewhere"))

    elsewhere.post("imports?filename=run.jsonl", export)

    assert {each["origin"] for each in elsewhere.items("events")} == {"sender"}
    assert elsewhere.items("contracts") == []


def test_a_replay_shows_each_moment(agents):
    agents.work(agents.hand_off())
    agents.hand_off()

    seen = [
        [each["status"] for each in agents.api.items(f"runs/{agents.run}/packets?at={seq}")] for seq in (3, 0, 1, 2, 4)
    ]

    assert seen == [["completed"], [], ["pending"], ["running"], ["completed", "pending"]]


def test_no_file_decides_a_request_that_is_open_here(agents, api):
    decided = agents.event("escalation.decided", escalationId=agents.escalate(), decision="approve")
    stamps = {
        "seq": 2,
        "receivedAt": "2026-03-01T09:00:00Z",
        "origin": "person",
        "sentBy": "boss",
        "senderId": "user:2",
    }
    body = f"{json.dumps({'transomExport': 1})}\n{json.dumps(decided | stamps)}".encode()

    receipt = api("admin").post("imports?filename=run.jsonl", body).json()

    assert "decide it in the inbox" in receipt["refused"][0]["message"]
    assert [each["state"] for each in agents.api.items("escalations")] == ["open"]


def test_an_export_is_all_duplicates_where_it_came_from(eventful, api, project):
    admin = api("admin")
    admin.put_contract("ask", requireApproval=True)
    eventful.hand_off(contract="ask")
    export = "".join(export_lines(snapshot(project, eventful.run))).encode()

    receipt = admin.post("imports?filename=run.jsonl", export).json()

    assert (receipt["accepted"], receipt["refused"]) == (0, [])
