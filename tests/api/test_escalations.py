import pytest

# Reading an escalation happens on another thread, which sees only what has been committed.
pytestmark = pytest.mark.django_db(transaction=True)


def test_a_decision_is_collected_only_by_an_agent(agents, api):
    escalation, approver = agents.escalate(proposal={"amount": 900}), api("approver")

    view = approver.decide(escalation, "APPROVE").json()

    assert (view["state"], view["decision"]["by"], view["decision"]["proposal"]) == (
        "approved",
        "approver",
        {"amount": 900},
    )
    assert [each.read(f"escalations/{escalation}")["collected"] for each in (approver, agents.api, approver)] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("decision", "fields"),
    [
        ("respond", {"note": "Use the EU account"}),
        ("reject", {"note": " "}),
        ("edit", {}),
        ("edit", {"proposal": "90"}),
        ("approve", {"proposal": 90}),
        ("maybe", {}),
    ],
)
def test_a_decision_that_lacks_what_it_needs_decides_nothing(agents, api, decision, fields):
    escalation = agents.escalate(proposal=900, proposalSchema={"type": "number"}, allow=["approve", "edit", "reject"])

    assert api("approver").decide(escalation, decision, **fields).status_code == 422
    assert agents.escalation(escalation)["state"] == "open"


def test_the_second_decision_is_told_of_the_first(agents, api):
    escalation = agents.escalate()
    api("approver").decide(escalation, "reject", note="No")

    second = api("admin").decide(escalation, "approve")

    assert (second.status_code, second.json()["escalation"]["decision"]["by"]) == (409, "approver")


def test_nothing_is_approved_after_its_expiry_even_before_the_sweep(agents, api, clock):
    escalation = agents.escalate(expiresInMs=1_000)
    clock.moment += 1_000_000

    assert api("approver").decide(escalation, "approve").status_code == 409
    assert (agents.escalation(escalation)["state"], agents.escalation(escalation)["decision"]) == ("expired", None)


def test_asking_again_is_the_same_question_or_a_conflict(agents):
    asked = {"escalationId": "x", "question": "Pay?", "proposal": 1}
    agents.send("escalation.raised", **asked)

    assert agents.api.post("events", agents.event("escalation.raised", **asked)).json()["duplicates"] == 1
    assert agents.refusal("escalation.raised", **asked | {"proposal": True})["code"] == "escalation_id_conflict"


def test_a_withdrawal_that_overtakes_its_question_still_counts(agents):
    agents.send("escalation.withdrawn", escalationId="x")
    assert agents.api.items("escalations") == []

    agents.send("escalation.raised", escalationId="x")

    assert [each["state"] for each in agents.api.items("escalations")] == ["withdrawn"]
