"""No page claims a protection that is not in force, and none takes one away unasked."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handoffs.actions.contracts import all_contracts
from handoffs.protocol.contract_changes import weakenings
from handoffs.protocol.contracts import Contract
from handoffs.protocol.json_schema import mismatch
from rooms.models import label_room

DRAFT, STORE = "/p/support/contract-draft/", "/p/support/contract-draft/store/"
ROUTE = {"source": "planner", "target": "coder"}


def limit(version, most):
    return f"{{name: pay, version: {version}, route: {ROUTE}, onViolation: reject, payloadSchema: {{maximum: {most}}}}}"


def confirm(admin, text, asked):
    return admin.post(STORE, {"text": text, "confirmed": asked.context["review"].confirmation})


def delivery(agents, amount):
    return agents.packet(agents.hand_off(payload=amount))["delivery"]


@pytest.fixture
def admin(signed_in, agents):
    agents.work(agents.hand_off(payload=20))
    client = signed_in()
    client.post(STORE, {"text": limit(1, 500)})
    return client


def test_a_draft_for_a_route_starts_from_its_contract(admin, agents):
    admin.post(STORE, {"text": admin.get(DRAFT, ROUTE).context["text"]})

    assert agents.packet(agents.hand_off(payload=99_999))["contracts"] == ["pay@2"]
    assert delivery(agents, 99_999) == "rejected"


def test_a_weaker_version_is_stored_only_as_it_was_confirmed(admin, agents):
    asked = admin.post(STORE, {"text": limit(2, 900)})
    confirm(admin, limit(2, 99_999), asked)

    assert "payloadSchema.maximum was 500, and is now 900." in asked.text
    assert delivery(agents, 600) == "rejected"
    confirm(admin, limit(2, 900), asked)
    assert delivery(agents, 600) == "awaiting"


def test_an_older_version_comes_back_under_the_next_number(admin, agents, api, project):
    api("admin").put_contract("pay", 2, route=ROUTE)

    assert admin.get(DRAFT, {"from": "pay", "version": 1}).context["contract"].view()["payloadSchema"]["maximum"] == 500
    confirm(admin, limit(1, 500), admin.post(STORE, {"text": limit(1, 500)}))
    admin.post(STORE, {"text": limit(1, 500)})

    assert [each.version for each in all_contracts(project.pk)] == [1, 2, 3]
    assert delivery(agents, 600) == "rejected"


def test_a_route_on_a_shown_name_is_marked_and_the_draft_uses_the_real_one(agents, api, signed_in, project):
    agents.send("agent.joined", actor="payer", room="treasury")
    label_room(project.pk, "treasury", "Money")
    api("admin").put_contract("hold", route={"target": "Money"}, requireApproval=True)
    viewer = signed_in("viewer")

    for path in ("contracts/", "contracts/hold/"):
        page = viewer.get(f"/p/support/{path}").text
        assert ("holds every handoff" in page, "agents send: “treasury”" in page) == (False, True)
    for typed in ("Money", "TREASURY"):
        assert viewer.get(DRAFT, {"target": typed}).context["contract"].body["route"]["target"] == "treasury"


def test_the_trial_agrees_with_the_gate(agents, api, signed_in):
    body = {"route": ROUTE, "onViolation": "reject", "require": ["taskId"]}
    api("admin").put_contract("task", **body)
    event = agents.event("packet.created", "in-envelope", "planner", target="coder")
    agents.api.post("events", event | {"taskId": "t1"})
    sent = ["in-envelope", agents.hand_off(taskId="t2"), agents.hand_off(), agents.hand_off(taskId="t3", checksum="0")]

    trial = signed_in().get(DRAFT, {"from": "task"}).context["trial"]

    assert {each for each in sent if agents.packet(each)["delivery"] == "rejected"} == set(sent[2:])
    assert {catch.packet.id for catch in trial.catches if catch.effect == "rejected"} == set(sent[2:])


def test_a_draft_from_a_whole_number_and_null_takes_a_fraction(agents, signed_in):
    for amount in (1, None):
        agents.work(agents.hand_off(payload={"amount": amount}))

    schema = signed_in().get(DRAFT, ROUTE).context["contract"].body["payloadSchema"]

    assert mismatch(schema, {"amount": 1.5}, "payload") is None


@pytest.mark.parametrize("choice", ["anyOf", "oneOf"])
@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"amount": "ten"}, 'payload.order.amount is text ("ten"), not a number'),
        ({}, "payload.order.amount is missing"),
        (7, "payload.order is 7, not null or an object"),
    ],
)
def test_a_breach_of_alternatives_names_the_field(choice, order, message):
    priced = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
    schema = {"properties": {"order": {choice: [{"type": "null"}, priced]}}}

    assert mismatch(schema, {"order": order}, "payload").message == message


@pytest.mark.parametrize(
    ("strict", "lax"),
    [
        ({"route": {}}, {"route": {"target": "payer"}}),
        ({"route": ROUTE}, {}),
        ({"onViolation": "reject"}, {"onViolation": "escalate"}),
        ({"requireApproval": True}, {"requireApproval": False}),
        ({"timeoutMs": 5}, {"timeoutMs": 0}),
        ({"require": ["scope", "budget"]}, {"require": ["scope"]}),
        ({"tools": []}, {}),
        (
            {"outputSchema": {"enum": [1], "required": ["a", "b"]}},
            {"outputSchema": {"enum": [1, 2], "required": ["a"]}},
        ),
    ],
)
def test_only_the_laxer_of_two_versions_is_weaker(strict, lax):
    strict, lax = Contract("c", 1, strict), Contract("c", 2, lax)

    assert (bool(weakenings(strict, lax)), weakenings(lax, strict)) == (True, [])


SMALL, KEYS = st.integers(0, 2), st.sampled_from("ab")
SCHEMAS = st.recursive(
    st.booleans() | st.fixed_dictionaries({}, optional={"maximum": SMALL, "minimum": SMALL}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(KEYS, inner),
            "additionalProperties": inner,
            "required": st.lists(KEYS, unique=True),
        },
    ),
    max_leaves=3,
)


@given(SCHEMAS, SCHEMAS)
def test_a_schema_that_lets_more_through_is_always_called_weaker(old, new):
    values = [*range(-1, 4), {}, *({key: number} for key in "abc" for number in range(-1, 4)), {"a": 1, "b": 1}]
    lets_more = any(mismatch(old, each, "v") and not mismatch(new, each, "v") for each in values)

    assert weakenings(*(Contract("c", 1, {"payloadSchema": each}) for each in (old, new))) or not lets_more
