import json

import pytest

from dashboard.accounts.models import AuditEntry
from handoffs.actions.rebuild import rebuild
from handoffs.ingest.exports import export_lines
from handoffs.models import Project, Role
from handoffs.queries.snapshots import snapshot
from handoffs.store.placements import place
from tests.approvals.payments import SMALL, delete_rule, outcome, put_rule
from tests.support.agents import Agents

# An agent reads its decision in another thread, which sees only what is committed.
pytestmark = pytest.mark.django_db(transaction=True)

LARGE = {"amount": 900}


def exported(project, agents):
    return "".join(export_lines(snapshot(project, agents.run))).encode()


def needed(agents, escalation):
    return agents.escalation(escalation)["approvalsNeeded"]


def test_a_rule_is_written_read_listed_and_deleted_by_an_admin(admin, ana, agents):
    put_rule(admin, asked_by="refunder")
    stored = agents.api.read("approval-rules/large")

    defaults = {"allowEdit": True, "peopleOnly": False, "expiresInMs": None}
    assert stored == {"name": "large", "askedBy": "refunder", "unless": SMALL, "approvals": 2, **defaults}
    assert admin.request("PUT", "approval-rules/large", stored).json() == stored
    assert admin.items("approval-rules") == [stored]
    assert ana.request("PUT", "approval-rules/large", {}).status_code == 403
    put_rule(admin, approvals=3)
    delete_rule(admin)
    assert admin.request("DELETE", "approval-rules/large").status_code == 404
    entries = list(AuditEntry.objects.order_by("pk"))
    assert [each.action.split()[0] for each in entries] == ["created", "changed", "deleted"]
    assert entries[1].who == "admin (token)"
    assert '"approvals": 2' in entries[1].detail and '"approvals": 3' in entries[1].detail


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"aprovals": 2}, "no setting aprovals"),
        ({"approvals": 0}, "approvals"),
        ({"approvals": "2"}, "approvals must be a whole number"),
        ({"approvals": True}, "approvals"),
        ({"peopleOnly": "no"}, "peopleOnly"),
        ({"askedBy": ""}, "askedBy"),
        ({"expiresInMs": -1}, "expiresInMs"),
        ({"unless": {"type": "money"}}, "unless.type"),
        ({"unless": {"$ref": "#/nowhere"}}, "unless"),
        ({"unless": {"description": "x" * 20_000}}, "longer than"),
        ({"unless": {"amount": {"maximum": 500}}}, "unless.amount is no keyword"),
        ({"unless": {"properties": {"amount": {"type": "number", "max": 500}}}}, "unless.properties.amount.max is no"),
        ({"unless": {"anyOf": [True, {"items": {"maximun": 5}}]}}, "unless.anyOf[1].items.maximun is no"),
        ({"name": "other"}, "names the rule other"),
        ([], "JSON object"),
    ],
)
def test_a_mistaken_rule_is_refused_with_its_cause(admin, body, cause):
    reply = admin.request("PUT", "approval-rules/large", body)
    assert (reply.status_code, admin.items("approval-rules")) == (422, [])
    assert cause in reply.json()["message"]


@pytest.mark.parametrize(
    ("proposal", "approvals"),
    [
        ({"amount": 500}, 1),
        ({"amount": 90, "card": "4111"}, 1),
        ({"amount": 500.01}, 2),
        ({"amount": 10**30}, 2),
        ({"amount": float("-inf")}, 2),
        ({"amount": "90"}, 2),
        ({"amount": True}, 2),
        ({"Amount": 90}, 2),
        ([{"amount": 90}], 2),
        (None, 2),
    ],
)
def test_only_an_object_that_fits_is_exempt(settings, admin, agents, proposal, approvals):
    settings.TRANSOM_REDACT_KEYS = ["card"]
    put_rule(admin)
    assert needed(agents, agents.escalate(proposal=proposal)) == approvals


@pytest.mark.parametrize(
    "unless",
    [
        {"properties": {"to": {"type": "string"}}},
        {"properties": {"to": {"not": {"const": "abroad"}}}},
        {"additionalProperties": {"type": "string"}},
    ],
)
def test_a_redacted_value_fits_nothing(settings, admin, agents, unless):
    put_rule(admin, unless=unless)
    assert needed(agents, agents.escalate(proposal={"to": "DE02"})) == 1
    settings.TRANSOM_REDACT_KEYS = ["to"]
    assert needed(agents, agents.escalate(proposal={"to": "DE02"})) == 2


def test_it_takes_different_approvers_and_one_rejection_ends_it(admin, agents, ana, ben, token):
    put_rule(admin, approvals=3)
    approved, rejected = agents.escalate(proposal=LARGE), agents.escalate(proposal=LARGE)

    steps = [outcome(each.decide(approved, "approve")) for each in (ana, ana, token("ana"), ben, admin)]
    assert steps == ["open", "already_approved", "already_approved", "open", "approved"]
    view = agents.escalation(approved)
    assert [each["by"] for each in view["approvals"]] == ["ana", "ben", "admin"]
    assert (view["decision"]["decision"], view["decision"]["proposal"]) == ("approve", LARGE)
    ana.decide(rejected, "approve")
    assert outcome(ana.decide(rejected, "reject", note="On second thoughts")) == "rejected"


def test_a_token_counts_as_the_person_who_made_it(admin, signed_in, token):
    put_rule(admin)
    maker = signed_in("admin")
    escalation = Agents(token("agent", maker, Role.AGENT)).escalate(proposal=LARGE)

    assert outcome(token("one", maker).decide(escalation, "approve")) == "open"
    assert outcome(token("two", maker).decide(escalation, "approve")) == "already_approved"
    assert outcome(admin.decide(escalation, "approve")) == "approved"


def test_the_token_that_asked_or_sent_the_held_packet_cannot_decide(admin, ana):
    put_rule(admin, approvals=1)
    admin.put_contract("pay", route={"source": "*", "target": "coder"}, requireApproval=True)
    asker = Agents(admin)
    held = asker.packet(asker.hand_off(payload=LARGE))["escalationId"]

    for escalation in (asker.escalate(proposal=LARGE), held):
        assert outcome(admin.decide(escalation, "approve")) == "forbidden"
        assert outcome(ana.decide(escalation, "approve")) == "approved"
    small = asker.escalate(proposal={"amount": 9})
    assert outcome(admin.decide(small, "edit", proposal=LARGE)) == "forbidden"
    assert outcome(admin.decide(small, "approve")) == "approved"


def test_the_strictest_of_each_setting_wins(clock, admin, agents, ana):
    put_rule(admin, "a", approvals=3, expiresInMs=60_000)
    put_rule(admin, "b", allowEdit=False, expiresInMs=90_000)
    put_rule(admin, "c", peopleOnly=True, unless=None)
    escalation = agents.escalate(proposal=LARGE, expiresInMs=900_000)

    view = agents.escalation(escalation)
    assert (view["rules"], view["approvalsNeeded"], "edit" in view["allow"]) == (["a", "b", "c"], 3, False)
    assert outcome(ana.decide(escalation, "reject", note="No")) == "forbidden"
    clock.advance(59)
    assert agents.escalation(escalation)["state"] == "open"
    clock.advance(1)
    assert agents.escalation(escalation)["state"] == "expired"


def test_open_requests_only_ever_become_stricter(admin, agents, ana, ben):
    earlier = agents.escalate(proposal=LARGE)
    put_rule(admin)
    small = agents.escalate(proposal={"amount": 9})
    put_rule(admin, approvals=1)
    delete_rule(admin)

    assert outcome(ana.decide(earlier, "approve")) == "open"
    assert outcome(ana.decide(small, "edit", proposal=LARGE)) == "open"
    assert outcome(ana.decide(agents.escalate(proposal=LARGE), "approve")) == "approved"
    put_rule(admin, peopleOnly=True)
    assert agents.escalation(earlier)["approvals"] == []


def test_an_edit_cancels_approvals_and_is_what_the_agent_gets(admin, agents, ana, ben):
    put_rule(admin)
    escalation = agents.escalate(proposal=LARGE, allow=["approve", "edit", "reject"])
    ana.decide(escalation, "approve")
    edited = ben.decide(escalation, "edit", proposal={"amount": 9}).json()

    assert ([each["by"] for each in edited["approvals"]], edited["approvalsNeeded"]) == (["ben"], 2)
    assert (edited["state"], edited["proposal"], edited["revision"]) == ("open", {"amount": 9}, 2)
    for stale in ({}, {"revision": 1}):
        for decision in ({"decision": "approve"}, {"decision": "edit", "proposal": LARGE}):
            reply = ana.decide(escalation, **decision, **stale)
            assert (reply.status_code, reply.json()["escalation"]["revision"]) == (409, 2)
    assert outcome(ben.decide(escalation, "approve", revision=2)) == "already_approved"
    assert outcome(ana.decide(escalation, "approve", revision=2, proposal=LARGE)) == "invalid_decision"
    view = ana.decide(escalation, "approve", revision=2).json()
    assert (view["decision"]["decision"], view["decision"]["proposal"]) == ("edit", {"amount": 9})
    assert view["proposal"] == LARGE
    told = [(each.who, each.action) for each in AuditEntry.objects.order_by("pk")[1:]]
    assert told == [("ana (token)", "gave one approval"), ("ben (token)", "edited"), ("ana (token)", "approved")]
    assert 'Approved instead: {"amount": 9}\nEdited by: ben' in AuditEntry.objects.last().detail


def test_an_edit_can_be_agreed_to_where_the_agent_offered_only_an_edit(admin, agents, ana, ben):
    put_rule(admin)
    escalation = agents.escalate(proposal=LARGE, allow=["edit"])
    ana.decide(escalation, "edit", proposal={"amount": 800})
    assert ben.decide(escalation, "approve", revision=2).json()["decision"]["decision"] == "edit"


def test_an_edit_cannot_lead_to_what_a_rule_closes_to_edits(admin, agents, ana):
    put_rule(admin, allowEdit=False)
    escalation = agents.escalate(proposal={"amount": 9})

    assert outcome(ana.decide(escalation, "edit", proposal=LARGE)) == "invalid_decision"
    assert needed(agents, escalation) == 1
    assert outcome(ana.decide(escalation, "edit", proposal={"amount": 10})) == "approved"


def test_a_held_packet_stays_held_until_the_last_approval_or_its_expiry(clock, admin, agents, ana, ben):
    put_rule(admin, askedBy="planner", expiresInMs=60_000)
    admin.put_contract("pay", route={"source": "*", "target": "coder"}, requireApproval=True)
    released, expired = agents.hand_off(payload=LARGE), agents.hand_off(payload=LARGE)
    for packet in (released, expired):
        ana.decide(agents.packet(packet)["escalationId"], "edit", proposal={"amount": 800})
        assert (agents.packet(packet)["delivery"], agents.packet(packet)["payload"]) == ("held", LARGE)

    ben.decide(agents.packet(released)["escalationId"], "approve", revision=2)
    assert (agents.packet(released)["delivery"], agents.packet(released)["payload"]) == ("awaiting", {"amount": 800})
    clock.advance(60)
    assert agents.packet(expired)["delivery"] == "rejected"


def test_rooms_count_as_they_do_for_deciders(project, admin, api, agents, ana):
    put_rule(admin, askedBy="payments")
    agents.send("agent.joined", None, "lead", room="payments")
    helper = agents.hand_off("lead", "helper", parentPacketId=agents.hand_off("planner", "lead"))
    assert needed(agents, agents.escalate(helper, proposal=LARGE)) == 2

    late, moved = (agents.escalate(actor=agent, proposal=LARGE) for agent in ("late", "moved"))
    assert needed(agents, late) == needed(agents, moved) == 1
    agents.send("agent.joined", None, "late", room="payments")
    agents.send("agent.joined", None, "late", room="elsewhere")
    assert needed(agents, late) == 2
    place(project.pk, "moved", "payments")
    assert outcome(ana.decide(moved, "approve")) == "open"

    bound = Agents(api(agent="lead"), agents.run)
    bound.send("escalation.raised", escalationId="nameless", proposal=LARGE)
    assert needed(agents, "nameless") == 2


def test_a_sender_cannot_write_an_approval_or_a_rule(admin, agents):
    escalation = agents.escalate(proposal=LARGE)
    approval = agents.refusal("escalation.approval_added", escalationId=escalation, decision="approve")
    rules = agents.refusal("escalation.rules_applied", escalationId=escalation, binding=[], exempting=[])
    assert approval["code"] == rules["code"] == "reserved_event"


@pytest.fixture
def history(admin, agents, ana, ben):
    """One request that two approved after an edit, and one that is half way."""
    put_rule(admin, expiresInMs=3_600_000)
    whole, half = agents.escalate(proposal=LARGE), agents.escalate(proposal=LARGE)
    ana.decide(whole, "edit", proposal={"amount": 800})
    ben.decide(whole, "approve", revision=2)
    ana.decide(half, "approve")
    return whole, half


def test_a_rebuild_needs_no_rule(project, admin, history):
    before = admin.items("escalations")
    delete_rule(admin)
    rebuild(project.pk)
    assert admin.items("escalations") == before


def test_an_import_keeps_the_history_and_vouches_for_none_of_it(project, admin, api, agents, history):
    whole, half = history
    export, elsewhere = exported(project, agents), Project.objects.create(name="copy")
    there = api("admin", elsewhere)
    assert there.post("imports", export).json()["refused"] == []

    before, after = admin.read(f"escalations/{whole}"), there.read(f"escalations/{whole}")
    assert before["decision"]["proof"].encode() not in export
    assert "came in an import" in after["decision"]["noProof"]
    assert after == before | {"decision": before["decision"] | {"proof": None, "noProof": after["decision"]["noProof"]}}
    assert outcome(there.decide(half, "approve")) == "open"
    done = api("approver", elsewhere).decide(half, "approve").json()
    assert [each["by"] for each in done["approvals"]] == ["admin", "approver"]


def test_a_file_adds_no_approval_to_a_request_that_was_raised_here(project, admin, agents, history):
    header, *events = map(json.loads, exported(project, agents).splitlines())
    again = events[-1] | {"eventId": "another", "sentBy": "cyd", "senderId": "user:9"}

    receipt = admin.post("imports", "\n".join(map(json.dumps, [header, again])).encode()).json()
    assert [each["code"] for each in receipt["refused"]] == ["escalation_id_conflict"]
    assert len(agents.escalation(history[1])["approvals"]) == 1
