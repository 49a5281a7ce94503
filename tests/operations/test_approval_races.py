"""Approvals on two servers that share PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jwt
import pytest

from handoffs.protocol.json_values import checksum
from tests.approvals.payments import claims_of, outcome, put_rule
from tests.operations.team import Team, through
from tests.support.agents import Agents, Api
from tests.support.server import Server, eventually

LARGE = {"amount": 900}
ROUNDS = 12


@pytest.fixture(scope="module")
def servers(postgres, tmp_path_factory):
    team = Team(postgres, tmp_path_factory.mktemp("team"))
    yield team.servers(2)
    team.kill()


@pytest.fixture(scope="module")
def admin(servers):
    api = servers[0].api("admin")
    put_rule(api)
    return api


@pytest.fixture(scope="module")
def approvers(servers, admin):
    """Three, of whom the second uses the other server."""
    create = ("token", "create", "--project", "default", "--role", "approver", "--name")
    ana, ben = (servers[0].run(*create, name).stdout.strip() for name in ("ana", "ben"))
    return Api(servers[0].http, ana), Api(servers[1].http, ben), admin


@pytest.fixture
def agents(servers, admin):
    return Agents(servers[0].api())


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_servers_that_first_need_a_key_together_share_one(servers):
    published = at_once(*(partial(each.http.get, "/.well-known/jwks.json") for each in servers * 4))
    assert len({key["kid"] for reply in published for key in reply.json()["keys"]}) == 1


def test_one_approver_on_both_servers_counts_once(servers, agents, approvers):
    for _ in range(ROUNDS):
        escalation = agents.escalate(proposal=LARGE)
        calls = [partial(through(server, approvers[0]).decide, escalation, "approve") for server in servers * 2]
        assert sorted(map(outcome, at_once(*calls))) == ["already_approved"] * 3 + ["open"]


def test_of_three_approvers_exactly_two_are_in_the_proof(agents, approvers):
    for _ in range(ROUNDS):
        escalation = agents.escalate(proposal=LARGE)
        replies = at_once(*(partial(each.decide, escalation, "approve") for each in approvers))
        assert sorted(map(outcome, replies)) == ["already_settled", "approved", "open"]
        counted = {name for name, reply in zip(("ana", "ben", "admin"), replies, strict=True) if reply.is_success}
        assert set(claims_of(approvers[1], escalation, "default")["approvers"]) == counted


def test_an_approval_that_races_an_edit_never_approves_the_edit(agents, approvers):
    ana, ben, admin = approvers
    for _ in range(ROUNDS):
        escalation = agents.escalate(proposal=LARGE)
        admin.decide(escalation, "approve")
        approve = partial(ana.decide, escalation, "approve", revision=1)
        edit = partial(ben.decide, escalation, "edit", proposal={"amount": 9_000_000}, revision=1)

        outcomes = list(map(outcome, at_once(approve, edit)))
        if outcomes == ["approved", "already_settled"]:
            assert claims_of(ben, escalation, "default")["proposal"] == checksum(LARGE)
        else:
            assert outcomes == ["stale_revision", "open"]
            assert [each["by"] for each in agents.escalation(escalation)["approvals"]] == ["ben"]


def test_of_two_edits_one_stands(agents, approvers):
    for _ in range(ROUNDS):
        escalation = agents.escalate(proposal={"amount": 9})
        edits = [
            partial(each.decide, escalation, "edit", proposal={"amount": 1000 + index}, revision=1)
            for index, each in enumerate(approvers[:2])
        ]
        outcomes = list(map(outcome, at_once(*edits)))
        assert sorted(outcomes) == ["open", "stale_revision"]
        assert agents.escalation(escalation)["proposal"] == {"amount": 1000 + outcomes.index("open")}


def test_the_last_approval_and_the_expiry_never_both_happen(agents, approvers):
    ana, ben, admin = approvers

    def approve_after(escalation, seconds):
        ana.decide(escalation, "approve")
        time.sleep(seconds)
        return ben.decide(escalation, "approve")

    calls = {}
    for index in range(ROUNDS):
        escalation = agents.escalate(proposal=LARGE, expiresInMs=1000)
        calls[escalation] = partial(approve_after, escalation, index / 10)
    replies = dict(zip(calls, at_once(*calls.values()), strict=True))

    log = admin.items(f"runs/{agents.run}/events")
    endings = [each["details"]["escalationId"] for each in log if each["event"].endswith(("decided", "expired"))]
    assert sorted(endings) == sorted(replies)
    for escalation, reply in replies.items():
        view = admin.read(f"escalations/{escalation}")
        assert view["state"] == ("approved" if reply.is_success else "expired")
        assert view["decision"] is None or view["decision"]["at"] < view["expiresAt"]


def test_claude_code_waits_for_both_and_runs_the_edit(servers, agents, approvers):
    ana, ben, admin = approvers
    hook = {"session_id": "s1", "hook_event_name": "PermissionRequest", "tool_name": "pay", "tool_input": LARGE}
    with ThreadPoolExecutor(1) as claude:
        waiting = claude.submit(agents.api.post, "hooks/claude-code", hook)
        (asked,) = eventually(lambda: admin.items("escalations?runId=s1"))
        assert outcome(ben.decide(asked["escalationId"], "edit", proposal={"amount": 800})) == "open"
        assert not waiting.done()
        ana.decide(asked["escalationId"], "approve", revision=2)
        answer = waiting.result().json()["hookSpecificOutput"]["decision"]
    assert answer == {"behavior": "allow", "updatedInput": {"amount": 800}}


def test_a_backup_holds_the_keys_the_rules_and_the_approvals_so_far(servers, agents, approvers, tmp_path):
    ana, ben, _ = approvers
    signed, half = agents.escalate(proposal={"amount": 9}), agents.escalate(proposal=LARGE)
    ana.decide(signed, "approve")
    ana.decide(half, "approve")
    kid = servers[0].run("proof-key", "rotate").stdout.split()[-1].rstrip(".")
    servers[0].run("backup", str(tmp_path / "backup"))
    restored = Server(tmp_path, DATABASE_URL="", REDIS_URL="")
    restored.restore(tmp_path / "backup")

    try:
        ana_there, ben_there = (through(restored, each) for each in (ana, ben))
        restored.start()
        assert outcome(ana_there.decide(half, "approve")) == "already_approved"
        proof = ben_there.decide(half, "approve").json()["decision"]["proof"]
        assert claims_of(ben_there, signed, "default")["approvers"] == ["ana"]
        assert ana_there.items("approval-rules") == ana.items("approval-rules")
        assert restored.http.get("/.well-known/jwks.json").json() == ben.client.get("/.well-known/jwks.json").json()
        assert jwt.get_unverified_header(proof)["kid"] == kid
    finally:
        restored.kill()
