import pytest

from handoffs.store.placements import place
from tests.support.agents import Agents

LIMIT = {"type": "object", "required": ["amount"], "properties": {"amount": {"type": "integer", "maximum": 500}}}
TO_PAYER = {"source": "*", "target": "payer"}


@pytest.fixture
def admin(api):
    return api("admin")


def test_a_version_never_changes(admin, agents):
    replies = [
        admin.put_contract("pay", on_violation="Reject"),
        admin.put_contract("pay", onViolation="reject"),
        admin.put_contract("pay"),
    ]

    assert [each.status_code for each in replies] == [200, 200, 409]
    assert agents.api.items("contracts") == [{"name": "pay", "version": 1, "onViolation": "reject"}]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"payloadSchema": {"properties": {"amount": {"type": "numbr"}}}}, "payloadSchema.properties.amount.type"),
        ({"requireAproval": True}, "did you mean requireApproval?"),
        ({"route": {"to": "payer"}}, "route.to is not a field"),
        ({"tools": ["read", 7]}, "tools[1] must be text"),
    ],
)
def test_an_invalid_contract_is_refused_with_the_path_of_the_mistake(admin, body, words):
    reply = admin.put_contract("pay", **body)

    assert reply.status_code == 422
    assert words in reply.json()["message"]


@pytest.mark.parametrize(("mode", "delivery"), [("warn", "awaiting"), ("escalate", "held"), ("reject", "rejected")])
def test_what_happens_to_a_breach(admin, agents, mode, delivery):
    admin.put_contract("pay", payloadSchema=LIMIT, onViolation=mode)

    good, bad = (agents.hand_off(contract="pay", payload={"amount": amount}) for amount in (5, 900))

    assert (agents.packet(good)["delivery"], agents.findings(good)) == ("awaiting", set())
    assert (agents.packet(bad)["delivery"], agents.packet(bad)["findings"][0]["path"]) == (delivery, "payload.amount")


def test_all_that_apply_bind_and_the_strictest_wins(admin, agents, clock):
    admin.put_contract("lax", ackTimeoutMs=0, onViolation="escalate")
    admin.put_contract("strict", route=TO_PAYER, ackTimeoutMs=5_000, require=["idempotency_key"], onViolation="reject")

    keyless = agents.hand_off(target="payer", contract="lax")
    keyed = agents.hand_off(target="payer", contract="lax", idempotencyKey="k", ackTimeoutMs=60_000)
    clock.advance(6)

    assert [agents.packet(each)["delivery"] for each in (keyless, keyed)] == ["rejected", "unacknowledged"]


def test_a_room_binds_those_who_joined_it_or_were_put_in_it(admin, agents, project):
    admin.put_contract("pay", route={"target": "treasury"}, requireApproval=True)
    for room in ("treasury", "lobby"):
        agents.send("agent.joined", actor="joiner", room=room)
    place(project.pk, "placed", "treasury")

    packets = [agents.hand_off(target=target) for target in ("joiner", "placed", "other")]

    assert [agents.packet(each)["delivery"] for each in packets] == ["held", "held", "awaiting"]


def test_no_detour_leads_round_the_gate(admin, agents):
    admin.put_contract("pay", 1)
    admin.put_contract("pay", 2, route={"target": "treasury"}, requireApproval=True)
    detour, before_joining = agents.hand_off(contract="pay@1"), agents.hand_off(target="payer")
    agents.send("agent.joined", actor="payer", room="treasury")

    refusals = [
        agents.refusal("packet.assigned", detour, "planner", target="payer"),
        agents.refusal("packet.acknowledged", detour, "payer"),
        agents.refusal("packet.acknowledged", before_joining, "payer"),
    ]

    assert {each["code"] for each in refusals} == {"route_not_gated"}


def test_acknowledging_before_the_packet_arrives_is_no_way_round(admin, agents):
    admin.put_contract("pay", route=TO_PAYER, requireApproval=True)
    agents.acknowledge("early", "payer")

    agents.send("packet.created", "early", "planner", target="coder")

    assert (agents.packet("early")["delivery"], agents.packet("early")["owner"]) == ("held", None)


def test_a_new_contract_leaves_packets_on_their_way_alone(admin, agents):
    packet = agents.hand_off(target="payer")
    admin.put_contract("pay", route=TO_PAYER, requireApproval=True)

    agents.acknowledge(packet)

    assert agents.packet(packet)["owner"] == "payer"


def test_an_edit_replaces_the_payload_and_lowers_the_breach(admin, agents):
    admin.put_contract("pay", route=TO_PAYER, payloadSchema=LIMIT, onViolation="escalate")
    admin.put_contract("round", route=TO_PAYER, payloadSchema={"properties": {"amount": {"multipleOf": 10}}})
    packet = agents.hand_off(target="payer", payload={"amount": 900})
    escalation = agents.packet(packet)["escalationId"]
    agents.acknowledge(packet)
    assert admin.decide(escalation, "edit", proposal={"amount": 95}).status_code == 422
    assert admin.decide(escalation, "respond", note="Hm").status_code == 422

    admin.decide(escalation, "edit", proposal={"amount": 90})

    view = agents.packet(packet)
    assert (view["delivery"], view["payload"], view["findings"][0]["severity"]) == (
        "awaiting",
        {"amount": 90},
        "warning",
    )
    agents.acknowledge(packet, checksum=view["checksum"])
    assert (agents.packet(packet)["owner"], agents.first_break()) == ("payer", None)
    assert agents.api.items(f"events?packetId={packet}")[0]["details"]["payload"] == {"amount": 900}


@pytest.mark.django_db(transaction=True)
def test_only_cancelling_a_held_packet_withdraws_its_escalation(admin, agents):
    admin.put_contract("pay", route=TO_PAYER, requireApproval=True)
    packet = agents.hand_off(target="payer")
    escalation = agents.packet(packet)["escalationId"]
    assert agents.refusal("escalation.withdrawn", escalationId=escalation)["code"] == "reserved_event"

    agents.end(packet, "cancelled", "planner")
    agents.seconds -= 60
    agents.acknowledge(packet)

    assert (agents.escalation(escalation)["state"], agents.packet(packet)["delivery"]) == ("withdrawn", "withdrawn")


def test_work_during_a_hold_stays_illegal_whatever_its_timestamp(admin, agents):
    admin.put_contract("pay", route=TO_PAYER, requireApproval=True)
    packet = agents.hand_off(target="payer")
    agents.seconds += 10**8
    agents.send("tool.invoked", packet, toolName="pay")

    admin.decide(agents.packet(packet)["escalationId"], "approve")

    assert (agents.packet(packet)["owner"], agents.findings(packet)) == (None, {"illegal_transition"})


def test_a_token_for_one_agent_speaks_for_no_other(api, agents):
    theirs, ours = agents.hand_off(target="payer"), agents.hand_off(target="clerk")
    clerk = Agents(api(agent="clerk"), agents.run)

    refusals = [
        clerk.refusal("packet.created", "forged", "clerk", source="planner", target="payer"),
        clerk.refusal("packet.acknowledged", theirs, "payer"),
        clerk.refusal("packet.acknowledged", theirs),
        clerk.refusal("escalation.withdrawn", escalationId=agents.escalate(theirs)),
    ]
    clerk.acknowledge(ours)

    assert {each["code"] for each in refusals} == {"wrong_agent"}
    assert agents.packet(ours)["owner"] == "clerk"


def test_a_held_packet_that_its_source_gave_up_on_stays_ended(admin, agents):
    admin.put_contract("pay", route=TO_PAYER, requireApproval=True)
    packet = agents.hand_off(target="payer")
    agents.end(packet, "failed", "planner", terminalReason="TIMEOUT")

    admin.decide(agents.packet(packet)["escalationId"], "approve")
    agents.acknowledge(packet)

    assert agents.packet(packet)["status"] == "failed"
