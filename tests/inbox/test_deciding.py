import html
import re

import pytest
from django.test import Client

from dashboard.accounts.models import RoomDeciders
from rooms.models import Subject
from rooms.runbooks import write_runbook
from tests.inbox.pages import INBOX, address, hidden, listed, words

# An agent reads its decision in another thread, which sees only what is committed.
pytestmark = pytest.mark.django_db(transaction=True)

REFUND = {"order": "88213", "amount": 900, "rate": 1.0, "urgent": True, "coupon": None, "account": 2**63 + 1}
SCHEMA = {
    "type": "object",
    "required": ["order", "amount"],
    "properties": {
        "order": {"type": "string"},
        "amount": {"type": "number", "maximum": 1000},
        "urgent": {"type": "boolean"},
        "coupon": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
}


def opened(person, escalation):
    """Opens the request now, and returns a function that clicks on that page later."""
    seen = hidden(person.get(address(escalation)), "seen")

    def click(decision, **fields):
        return person.post(address(escalation, "decide/"), {"decision": decision, "seen": seen} | fields, follow=True)

    return click


def edit(person, escalation, **fields):
    form = {"seen": hidden(person.get(address(escalation, "edit/")), "seen"), **fields}
    review = person.post(address(escalation, "edit/"), form | {"step": "review"})

    def approve(**later):
        sent = form | {"step": "approve", "reviewed": hidden(review, "reviewed")} | later
        return person.post(address(escalation, "edit/"), sent, follow=True)

    return review, approve


@pytest.fixture
def approver(signed_in):
    return signed_in("approver")


def test_requests_are_listed_by_nearest_expiry(agents, approver):
    never, late, soon = (agents.escalate(expiresInMs=each) for each in (None, 900_000, 60_000))
    assert listed(approver.get(INBOX)) == [soon, late, never]


@pytest.mark.parametrize(
    ("decision", "state"), [("approve", "approved"), ("reject", "rejected"), ("respond", "answered")]
)
def test_a_decision_reaches_the_agent(agents, approver, decision, state):
    escalation = agents.escalate(proposal=REFUND)
    opened(approver, escalation)(decision, note="One\r\nTwo")

    view = agents.escalation(escalation)
    assert (view["state"], view["decision"]["by"]) == (state, approver.user.username)
    assert view["decision"]["note"] == "One\nTwo"
    assert view["decision"]["proposal"] == (REFUND if decision == "approve" else None)
    assert listed(approver.get(INBOX)) == []


def test_a_rejection_needs_a_reason(agents, approver):
    escalation = agents.escalate()
    assert opened(approver, escalation)("reject", note="  ").status_code == 422
    assert agents.escalation(escalation)["state"] == "open"


def test_only_the_allowed_decisions_are_offered_or_taken(agents, approver):
    escalation = agents.escalate(allow=["reject"])
    assert set(re.findall(r">(Approve|Edit|Reject|Respond)</button>", approver.get(INBOX).text)) == {"Reject"}
    assert opened(approver, escalation)("approve").status_code == 422


def test_whoever_decides_second_is_told_who_was_first(agents, approver, signed_in):
    escalation = agents.escalate()
    first, second = opened(approver, escalation), opened(signed_in("approver"), escalation)
    first("reject", note="Too much")

    assert f"not recorded: {approver.user.username} had already rejected" in words(second("approve"))
    assert agents.escalation(escalation)["state"] == "rejected"


def test_a_form_sent_twice_is_no_failure(agents, approver):
    click = opened(approver, agents.escalate())
    _, approve = edit(approver, agents.escalate(proposal=1), mode="json", json="2")
    assert not any("not recorded" in words(each) for each in (click("approve"), click("approve"), approve(), approve()))
    assert "not recorded" in words(click("reject", note="No"))


def test_a_late_click_is_explained(clock, agents, approver):
    escalation = agents.escalate(expiresInMs=60_000)
    click = opened(approver, escalation)
    clock.moment += 61_000_000  # The sweeper has not come round yet.

    page = click("approve")
    assert "not recorded: this request had already expired" in words(page)
    assert ">Approve<" not in page.text
    assert agents.escalation(escalation)["decision"] is None


def test_a_wait_that_times_out_leaves_the_request_open(agents, approver):
    escalation = agents.escalate()
    view = agents.api.read(f"escalations/{escalation}?wait=0.05")
    assert (view["state"], view["decision"]) == ("open", None)
    assert listed(approver.get(INBOX)) == [escalation]


def test_decided_and_collected_are_shown_apart(agents, approver):
    escalation = agents.escalate()
    assert "Not collected yet" in words(opened(approver, escalation)("approve"))
    assert listed(approver.get(INBOX, {"show": "decided", "outcome": "uncollected"})) == [escalation]

    agents.escalation(escalation)
    assert "Collected by the agent" in words(approver.get(address(escalation)))
    assert listed(approver.get(INBOX, {"show": "decided", "outcome": "uncollected"})) == []


def test_a_link_a_viewer_and_a_forged_form_decide_nothing(agents, approver, signed_in):
    escalation, viewer = agents.escalate(), signed_in("viewer")
    form = {"decision": "approve", "seen": hidden(approver.get(INBOX), "seen")}
    elsewhere = Client(enforce_csrf_checks=True)
    elsewhere.cookies = approver.cookies

    assert approver.get(address(escalation, "decide/"), form)["Location"] == f"{INBOX}?request={escalation}"
    assert viewer.post(address(escalation, "decide/"), form).status_code == 403
    assert elsewhere.post(address(escalation, "decide/"), form).status_code == 403
    assert approver.post(address(escalation, "decide/"), form | {"seen": "99"}).status_code == 409
    assert ">Approve<" not in viewer.get(INBOX).text
    assert agents.escalation(escalation)["state"] == "open"


def test_a_room_names_who_may_decide_in_the_page_and_the_api(agents, api, project, approver, signed_in):
    agents.send("agent.joined", None, "clerk", room="payments")
    escalation, other = agents.escalate(proposal=REFUND), signed_in("admin")
    click, (_, approve_edit) = opened(other, escalation), edit(other, escalation, mode="json", json="{}")
    RoomDeciders.objects.create(project=project, room="payments").people.add(approver.user)

    page = other.get(INBOX)
    assert f"Only {approver.user.username} may decide" in words(page) and ">Approve<" not in page.text
    assert click("approve").status_code == approve_edit().status_code == 403
    assert api("approver").decide(escalation, "approve").status_code == 403
    opened(approver, escalation)("approve")
    assert agents.escalation(escalation)["decision"]["by"] == approver.user.username


def test_an_edit_keeps_the_types_of_what_was_not_touched(agents, approver):
    escalation = agents.escalate(proposal=REFUND, proposalSchema=SCHEMA)
    untouched = {"field-0": "88213", "field-2": "1.0", "field-3": "true", "field-4": "", "field-5": str(2**63 + 1)}
    review, approve = edit(approver, escalation, **untouched, **{"field-1": "90"})
    assert "What you are changing amount 90090 " in words(review)
    assert agents.escalation(escalation)["state"] == "open"

    assert "What was changed amount 90090 " in words(approve())
    assert repr(agents.escalation(escalation)["decision"]["proposal"]) == repr(REFUND | {"amount": 90})


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"field-1": "5000"}, "greater than the maximum of 1000"),
        ({"field-1": "1,50"}, "Write a number"),
        ({"field-1": "1e-" + "9" * 30}, "too many digits"),
        ({"field-1": ""}, "cannot be left empty"),
        ({"mode": "json", "json": '{"order": "1", "amount": "90"}'}, 'amount is text ("90"), not a number'),
        ({"mode": "json", "json": '{"order": "1", "amount": 9, "amount": 900}'}, "amount appears twice"),
        ({"mode": "json", "json": '{"order": "1", "amount": NaN}'}, "NaN is not a JSON value"),
        ({"mode": "json", "json": '{"amount": 0.123456789012345678901}'}, "cannot be stored exactly"),
        ({"mode": "json", "json": '{"order": "1",\n}'}, "line"),
        ({"mode": "json", "json": "[" * 200 + "]" * 200}, "nested more than 100"),
    ],
)
def test_a_bad_edit_is_explained_and_what_was_typed_is_kept(agents, approver, typed, reason):
    review, _ = edit(approver, agents.escalate(proposal=REFUND, proposalSchema=SCHEMA), **typed)
    assert review.status_code == 422
    assert reason in words(review)
    assert list(typed.values())[-1] in html.unescape(review.text)
    assert "Approve with changes" not in review.text


def test_a_change_of_type_is_pointed_out(agents, approver):
    review, _ = edit(approver, agents.escalate(proposal={"amount": 900}), mode="json", json='{"amount": "900"}')
    assert "amount a number becomes text" in words(review)


def test_only_the_difference_that_was_shown_is_approved(agents, approver):
    escalation = agents.escalate(proposal={"amount": 900})
    _, approve = edit(approver, escalation, mode="json", json='{"amount": 90}')

    assert "amount 9009000 " in words(approve(json='{"amount": 9000}'))
    assert agents.escalation(escalation)["state"] == "open"


def test_an_edit_of_a_held_packet_must_pass_every_contract(agents, api, approver):
    route = {"source": "planner", "target": "coder"}
    api("admin").put_contract("a", route=route, requireApproval=True, payloadSchema={"required": ["amount"]})
    api("admin").put_contract("b", route=route, payloadSchema={"properties": {"amount": {"maximum": 500}}})
    packet = agents.hand_off(payload={"amount": 900}, tools=["pay"], budget={"cost": 2.5})
    escalation = agents.packet(packet)["escalationId"]
    assert "Why it is held payload.amount: 900 is greater than" in words(approver.get(INBOX))
    assert "also grants the use of pay; a budget of cost 2.5" in words(approver.get(INBOX))

    assert edit(approver, escalation, mode="json", json='{"amount": 600}')[1]().status_code == 422
    edit(approver, escalation, mode="json", json='{"amount": 400}')[1]()
    assert agents.packet(packet)["payload"] == {"amount": 400}
    agents.acknowledge(packet)
    history = words(approver.get(INBOX, {"show": "decided"}))
    assert 'planner · {"amount": 400}' in history and "Taken up by coder" in history


def test_a_token_does_not_pass_for_a_person(agents, api, approver):
    api("approver").decide(agents.escalate(), "approve")
    assert "by approver (a token)" in words(approver.get(INBOX, {"show": "decided"}))


def test_a_huge_proposal_keeps_the_page_small_and_is_not_approved_unread(agents, approver):
    proposal = {"memo": "x" * 5_000_000, "rows": list(range(100_000)), "amount": 31337}
    escalation = agents.escalate(proposal=proposal)
    page, click = approver.get(INBOX), opened(approver, escalation)

    assert len(page.content) < 30_000
    assert "99,990 more items not shown" in words(page) and '"amount": 31337' in words(page)
    assert approver.get(address(escalation, "download/")).json()["proposal"] == proposal
    assert click("approve").status_code == 422
    assert "Approved" in words(click("approve", read_whole="on"))


def test_agents_text_stays_text_everywhere(agents, approver):
    odd, escalation = "<img src=x>\x00\ud800\u202e", "a <i>?#"
    details = {"escalationId": escalation, "question": odd, "proposal": {odd: odd}}
    schema = {"properties": {"<img src=x>": {"description": "<img src=x>"}}}
    agents.send("escalation.raised", None, "<img src=x>", **details, proposalSchema=schema)
    pages = [approver.get(INBOX), approver.get(address(escalation, "edit/"))]
    pages.append(opened(approver, escalation)("respond", note="<img src=x>"))

    for page in pages:
        assert page.status_code == 200 and "<img" not in page.text and "\\u202e</mark>" in page.text
    assert agents.escalation(escalation)["state"] == "answered"


def test_a_request_from_three_levels_down_shows_what_led_to_it(agents, approver):
    top = agents.hand_off("planner", "lead", objective="Settle order 88213")
    lookup = agents.hand_off("lead", "scout", parentPacketId=top, outputSchema={"required": ["days"]})
    agents.work(lookup, output={})
    agents.hand_off("lead", "bystander", parentPacketId=top)
    middle = agents.hand_off("lead", "payments", parentPacketId=top, consumes=[lookup])
    escalation = agents.escalate(agents.hand_off("payments", "refunder", parentPacketId=middle))

    page = approver.get(INBOX)
    assert listed(page) == [escalation]
    assert re.search("Built on broken work lead → scout: .*output.days is missing", words(page))
    chain = "planner → lead .*lead → scout verification failed first break .*lead → payments tainted .*→ refunder"
    assert re.search(chain, words(page)) and "bystander" not in page.text


def test_the_runbook_of_the_room_that_will_act_is_shown(agents, api, project, approver):
    api("admin").put_contract("pay", route={"source": "*", "target": "payments"}, requireApproval=True)
    write_runbook(project.pk, Subject.ROOM, "payments", "Ring **finance** first.", "admin")
    agents.send("agent.joined", None, "refunder", room="payments")
    agents.hand_off("lead", "refunder")
    assert "Ring <strong>finance</strong> first." in approver.get(INBOX).text


def test_decided_requests_are_found_by_any_of_their_words(agents, approver):
    refund = agents.escalate(question="Refund the lamp?", proposal={"customer": "Müller"})
    deploy, _ = agents.escalate(question="Deploy 100%?"), agents.escalate(question="Refund, still open?")
    opened(approver, refund)("approve")
    opened(approver, deploy)("reject", note="Not on a Friday")

    def found(**query):
        return listed(approver.get(INBOX, {"show": "decided", **query}))

    assert found(q=approver.user.username) == [deploy, refund]
    assert found(q="refund LAMP") == found(q="Müller") == found(outcome="approved") == [refund]
    assert found(q="friday") == found(q="%") == [deploy]
    assert found(q="refund friday") == found(q="\x00") == found(page="2") == []
