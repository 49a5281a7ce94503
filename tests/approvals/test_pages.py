from importlib import import_module
from urllib.parse import parse_qs, urlsplit

import pytest
from django.apps import apps
from django.test import Client

from dashboard.approvals.models import SearchText
from handoffs.actions.deletion import delete_runs
from tests.approvals.payments import SMALL, outcome, put_rule
from tests.inbox.pages import INBOX, address, hidden, listed, words

pytestmark = pytest.mark.django_db(transaction=True)

RULES = "/p/support/settings/approval-rules/"
FORM = {"name": "large", "asked_by": "*", "when": "over", "field": "amount", "limit": "500", "approvals": "2"}


def decide(person, escalation, decision="approve"):
    """Opens the request now, and returns a function that clicks later."""
    page = person.get(address(escalation))
    form = {"decision": decision, "seen": hidden(page, "seen"), "revision": hidden(page, "revision")}
    return lambda: person.post(address(escalation, "decide/"), form, follow=True)


def test_the_page_writes_the_schema_and_reads_it_back(signed_in, admin):
    person = signed_in("admin")
    person.post(RULES, FORM | {"minutes": "1.5", "unless": "left over {"})

    rule = admin.read("approval-rules/large")
    exempt = SMALL | {"properties": {"amount": {"type": "number", "minimum": 0, "maximum": 500}}}
    assert (rule["unless"], rule["approvals"], rule["expiresInMs"]) == (exempt, 2, 90_000)
    assert hidden(person.get(f"{RULES}large/"), "limit") == "500"
    assert "is negative, is missing" in words(person.get(RULES))
    assert "when amount is over 500" in words(signed_in("viewer").get(RULES))
    assert "already a rule of that name" in words(person.post(RULES, FORM))
    assert "unless.type" in words(person.post(RULES, FORM | {"name": "b", "when": "unless", "unless": '{"type": 1}'}))


def test_a_nested_field_binds_whatever_is_in_its_place(signed_in, agents):
    signed_in("admin").post(RULES, FORM | {"field": "refund.cents"})
    proposals = [{"refund": {"cents": 5}}, {"refund": {"cents": 501}}, {"refund": 5}, {"refund": {}}, {}]
    assert [agents.escalation(agents.escalate(proposal=each))["approvalsNeeded"] for each in proposals] == [
        1,
        2,
        2,
        2,
        2,
    ]


def test_a_limit_from_the_page_binds_a_negative_amount(signed_in, agents):
    signed_in("admin").post(RULES, FORM)
    needed = [agents.escalation(agents.escalate(proposal={"amount": n}))["approvalsNeeded"] for n in (-900, 0, 500)]
    assert needed == [2, 1, 1]


def test_a_stale_form_undoes_nobodys_change(signed_in, admin):
    put_rule(admin)
    person = signed_in("admin")
    based_on = {"based_on": hidden(person.get(f"{RULES}large/"), "based_on")}
    put_rule(admin, approvals=3)

    refused = person.post(f"{RULES}large/", FORM | based_on)
    assert "Someone has changed this rule" in words(refused) and "3 different approvers" in words(refused)
    assert "It was not deleted" in words(person.post(f"{RULES}large/delete/", based_on, follow=True))
    assert admin.read("approval-rules/large")["approvals"] == 3
    person.post(f"{RULES}large/", FORM | {"based_on": hidden(refused, "based_on")})
    assert admin.read("approval-rules/large")["approvals"] == 2


def refund(schema):
    return {"unless": {"properties": {"refund": schema}, "required": ["refund"]}}


@pytest.mark.parametrize(
    ("settings_", "caution"),
    [
        ({"askedBy": "clerk"}, "not bound to one agent can ask under any name"),
        ({"askedBy": "CLERK"}, "No agent or room called “CLERK”"),
        ({"unless": {"properties": SMALL["properties"]}}, "a missing or misspelt field is let through"),
        ({"unless": {"properties": {"amount": {"maximum": 5}}, "required": ["amount"]}}, "written as text"),
        (refund({"properties": SMALL["properties"], "type": "object"}), "amount a limit and does not require it"),
        (refund(SMALL), "refund a limit and no type"),
        ({"peopleOnly": True}, "It needs 2 approvers, and the project has 1"),
    ],
)
def test_the_page_warns_of_a_rule_that_guards_less_than_it_seems_to(signed_in, admin, agents, settings_, caution):
    agents.escalate()
    person = signed_in("admin")
    put_rule(admin)
    assert "is-warning" not in person.get(RULES).text
    put_rule(admin, **settings_)
    assert caution in words(person.get(RULES))


def test_the_inbox_tells_each_approver_what_waits_for_them(signed_in, admin, agents, token):
    put_rule(admin, peopleOnly=False)
    one, other = signed_in("approver"), signed_in("approver")
    large, small = agents.escalate(proposal={"amount": 900}), agents.escalate(proposal={"amount": 9})
    click = decide(one, large)

    for page in (click(), click()):
        assert f"1 of 2 approvals · you have approved, and it waits for someone else {one.user.username}" in words(page)
        assert ">Approve<" not in page.text and "ot recorded" not in page.text
    assert outcome(token("bot", one).decide(large, "approve")) == "already_approved"
    assert listed(one.get(INBOX, {"show": "yours"})) == [small]
    assert listed(other.get(INBOX, {"show": "yours"})) == [large, small]
    assert "Proof Signed" in words(decide(other, large)())


def test_a_page_from_before_an_edit_approves_nothing(signed_in, admin, agents, ana):
    put_rule(admin)
    escalation = agents.escalate(proposal={"amount": 9})
    click = decide(signed_in("approver"), escalation)
    ana.decide(escalation, "edit", proposal={"amount": 9_000_000})

    page = click()
    assert page.status_code == 409 and "ana edited this request after your page showed it" in words(page)
    assert 'The edited proposal Download { "amount": 9000000 }' in words(page)
    assert agents.escalation(escalation)["state"] == "open"


def test_an_upgrade_finds_the_words_of_old_requests_and_the_makers_of_old_tokens(project, signed_in, agents, ana):
    person, escalation = signed_in("admin"), agents.escalate(proposal={"city": "Zürich"})
    ana.decide(escalation, "approve")
    person.post("/p/support/settings/tokens/", {"name": "bot", "role": "approver"})
    made = project.tokens.values_list("name", "maker_id", "maker_name").exclude(maker_id="")
    assert list(made.all()) == [("bot", f"user:{person.user.pk}", person.user.username)]
    before = list(made.all())
    SearchText.objects.all().delete()
    project.tokens.update(maker_id="", maker_name="")

    for step in import_module("dashboard.approvals.migrations.0002_earlier_data").Migration.operations:
        step.code(apps, None)
    assert list(made.all()) == before
    assert listed(person.get(INBOX, {"show": "decided", "q": "ZÜRICH"})) == [escalation]


def test_the_words_of_a_request_go_with_its_run(project, agents, ana):
    ana.decide(agents.escalate(), "approve")
    assert SearchText.objects.count() == 1
    delete_runs(project.pk, [agents.run])
    assert SearchText.objects.count() == 0


@pytest.mark.parametrize(
    ("headers", "fields", "back"),
    [
        ({"Referer": "http://testserver/p/support/settings/tokens/?a=1"}, {}, "/p/support/settings/tokens/?a=1"),
        ({"Referer": "http://testserver/a/"}, {"form_page": "/p/support/inbox/a%2Fb/"}, "/p/support/inbox/a%2Fb/"),
        ({"Referer": "http://other.invalid/"}, {"form_page": "//other.invalid/"}, f"{RULES}large/delete/"),
        ({}, {"form_page": "http://testserver//other.invalid/"}, f"{RULES}large/delete/"),
    ],
)
def test_a_lapsed_post_leads_back_to_its_page_and_never_off_the_site(project, headers, fields, back):
    reply = Client().post(f"{RULES}large/delete/", fields, headers=headers)
    assert parse_qs(urlsplit(reply["Location"]).query) == {"next": [back]}
