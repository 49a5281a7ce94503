import pytest

from dashboard.accounts.deciders import check_may_decide, deciders_of
from dashboard.accounts.models import RoomDeciders
from handoffs.actions.escalations import find_escalation
from handoffs.protocol.refusals import Refused
from handoffs.store.placements import place
from rooms.models import label_room
from tests.support.agents import Agents


@pytest.fixture
def treasurer(project, signed_in):
    """The only person who may decide for the room "payments"."""
    client = signed_in("approver")
    RoomDeciders.objects.create(project=project, room="payments").people.add(client.user)
    return client


@pytest.fixture
def guarding(project, treasurer):
    return lambda escalation: list(deciders_of(project, find_escalation(project.pk, escalation)))


def test_only_the_named_may_decide_and_neither_an_admin_nor_a_token(project, agents, signed_in, treasurer):
    agents.send("agent.joined", actor="clerk", room="payments")
    escalation = find_escalation(project.pk, agents.escalate())

    check_may_decide(project, escalation, treasurer.user)
    for other in (signed_in("approver").user, signed_in("admin").user, None):
        with pytest.raises(Refused, match=f"Only {treasurer.user.username} may decide for the room payments") as caught:
            check_may_decide(project, escalation, other)
        assert caught.value.code == "forbidden"


def test_other_rooms_stay_open(agents, guarding):
    agents.send("agent.joined", actor="clerk", room="payments")
    assert guarding(agents.escalate(agents.hand_off("clerk", "writer"))) == []


def test_joining_another_room_is_no_way_out(agents, guarding):
    agents.send("agent.joined", actor="clerk", room="payments")
    before = agents.escalate()
    agents.send("agent.joined", actor="clerk", room="lobby")

    assert guarding(before) == guarding(agents.escalate()) == ["payments"]


def test_an_agent_that_a_person_placed_is_bound_wherever_it_joins(project, agents, guarding):
    place(project.pk, "clerk", "payments")
    agents.send("agent.joined", actor="clerk", room="lobby")
    assert guarding(agents.escalate()) == ["payments"]


@pytest.mark.parametrize("route", [("payments", "bank"), ("triage", "payments")])
def test_a_held_packet_belongs_to_both_its_ends(agents, api, guarding, route):
    api("admin").put_contract("money", route={"source": "*", "target": "*"}, requireApproval=True)
    packet = agents.hand_off(*route)
    assert guarding(agents.packet(packet)["escalationId"]) == ["payments"]


def test_asking_under_another_name_or_reassigning_does_not_free_a_packet(agents, guarding):
    packet = agents.hand_off("triage", "payments")
    escalation = agents.escalate(packet, actor="passer-by")
    agents.send("packet.assigned", packet, "triage", target="lobby")
    assert guarding(escalation) == ["payments"]


@pytest.mark.parametrize("move", ["join", "root packet", "leader joins"])
def test_a_worker_stays_bound_by_the_room_it_asked_from(agents, guarding, move):
    agents.send("agent.joined", actor="clerk", room="payments")
    parent = agents.hand_off("triage", "clerk")
    agents.hand_off("clerk", "worker", parentPacketId=parent)
    escalation = agents.escalate(actor="worker")

    if move == "root packet":
        agents.hand_off("triage", "worker")
    else:
        agents.send("agent.joined", actor="worker" if move == "join" else "clerk", room="lobby")
    assert guarding(escalation) == ["payments"]
    agents.send("escalation.withdrawn", actor="worker", escalationId=escalation)
    assert guarding(agents.escalate(actor="worker")) == ["payments"]


def test_a_delegate_with_a_room_of_its_own_is_not_bound_by_its_senders(agents, guarding):
    parent = agents.hand_off("triage", "payments")
    child = agents.hand_off("payments", "writer", parentPacketId=parent)
    agents.send("agent.joined", actor="writer", room="letters")
    assert guarding(agents.escalate(child)) == []


def test_a_bound_token_cannot_ask_anonymously(api, guarding):
    Agents(api(agent="payments")).send("escalation.raised", escalationId="x", question="Pay?")
    assert guarding("x") == ["payments"]


def test_two_guarded_rooms_need_someone_whom_both_name(project, agents, signed_in, treasurer):
    lawyer = signed_in("approver").user
    legal = RoomDeciders.objects.create(project=project, room="legal")
    legal.people.add(lawyer)
    for room in ("payments", "legal"):
        agents.send("agent.joined", actor="clerk", room=room)
    escalation = find_escalation(project.pk, agents.escalate())

    for person in (lawyer, treasurer.user):
        with pytest.raises(Refused):
            check_may_decide(project, escalation, person)
    legal.people.add(treasurer.user)
    check_may_decide(project, escalation, treasurer.user)


def test_an_admin_names_deciders_and_lifts_the_limit(project, agents, signed_in):
    admin, approver, viewer = signed_in("admin"), signed_in("approver").user, signed_in("viewer").user
    agents.send("agent.joined", actor="clerk", room="payments")
    escalation = find_escalation(project.pk, agents.escalate())

    for people in ([viewer.pk], []):
        assert admin.post("/p/support/settings/deciders/", {"room": "payments", "people": people}).status_code == 422
    admin.post("/p/support/settings/deciders/", {"room": " payments ", "people": [approver.pk]})
    assert deciders_of(project, escalation) == {"payments": [approver.username]}

    admin.post(f"/p/support/settings/deciders/{project.room_deciders.get().pk}/remove/")
    assert deciders_of(project, escalation) == {}


def test_a_renamed_room_can_be_named_as_the_pages_call_it(project, signed_in):
    admin = signed_in("admin")
    label_room(project.pk, "payments", "The till")
    admin.post("/p/support/settings/deciders/", {"room": "The till", "people": [admin.user.pk]})
    assert project.room_deciders.get().room == "payments"


def test_a_room_that_no_run_has_is_pointed_out(signed_in):
    admin = signed_in("admin")
    page = admin.post("/p/support/settings/deciders/", {"room": "paymnets", "people": [admin.user.pk]}, follow=True)
    assert "No agent or room called “paymnets”" in page.text
    assert "Limits nothing" in admin.get("/p/support/settings/members/").text


def test_naming_more_deciders_drops_nobody_and_a_corrected_room_leaves_no_row(project, agents, signed_in):
    agents.send("agent.joined", actor="counsel", room="legal")
    admin, other, path = signed_in("admin"), signed_in("approver").user, "/p/support/settings/deciders/"
    admin.post(path, {"room": "lgal", "people": [admin.user.pk]})

    admin.post(f"{path}?room=lgal", {"room": "legal", "people": [admin.user.pk]})
    admin.post(path, {"room": "LEGAL", "people": [other.pk]})

    named = project.room_deciders.get()
    assert (named.room, set(named.people.all())) == ("legal", {admin.user, other})


@pytest.mark.parametrize("change", ["remove", "role"])
def test_a_room_whose_last_decider_goes_stays_shut(project, agents, signed_in, treasurer, change):
    admin = signed_in("admin")
    escalation = find_escalation(project.pk, agents.escalate(actor="payments"))
    admin.post(f"/p/support/settings/members/{treasurer.user.memberships.get().pk}/{change}/", {"role": "viewer"})

    for person in (admin.user, treasurer.user):
        with pytest.raises(Refused, match="Nobody may decide"):
            check_may_decide(project, escalation, person)
    assert "Nobody can decide" in admin.get("/p/support/settings/members/").text
