"""Keeping contracts in files, drafting them from traffic and trying them on history."""

import html
import io

import pytest
from django.core.management import CommandError, call_command

from handoffs.actions.contracts import all_contracts
from handoffs.formats.contract_files import read_contracts

YAML = """\
# Refunds
name: pay
version: 1
route: {source: "*", target: payer}
payloadSchema:
  properties:
    country: {enum: [NO, DE]}
    day: {const: 2026-01-31}
"""
JSON = '{\n\t"name": "pay", "version": 1, "route": {"source": "*", "target": "payer"},\n\t"payloadSchema": {"properties": {"country": {"enum": ["NO", "DE"]}, "day": {"const": "2026-01-31"}}}\n}'  # noqa: E501


@pytest.fixture
def apply(project, tmp_path):
    def run(*texts):
        paths = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        printed = io.StringIO()
        call_command("contract", "apply", *map(str, paths), "--project", project.name, stdout=printed)
        return printed.getvalue()

    return run


@pytest.mark.parametrize(
    "saved", [JSON.encode(), YAML.replace("\n", "\r\n").encode("utf-8-sig"), YAML.encode("utf-16")]
)
def test_however_it_is_saved_it_is_the_same_contract(saved):
    assert read_contracts(saved) == read_contracts(YAML)


def test_applying_twice_changes_nothing(apply):
    assert apply(YAML) == "pay@1: stored\n"
    assert apply(f"{YAML}---\nname: other\nversion: 3\n") == "pay@1: unchanged\nother@3: stored\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: a\nversion: 1\nroute:\n  source: *\n", "Line 4"),
        ("name: a\nversion: 1\ntools: []\ntools: [x]\n", "duplicate key"),
        ("name: a\n", "needs a name and a version"),
        ("name: pay\nversion: 1\n", "never changes"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)), "aliases expand"),
    ],
)
def test_one_fault_stores_nothing(apply, project, text, words):
    with pytest.raises(CommandError, match=words):
        apply(YAML, text)

    assert all_contracts(project.pk) == []


def test_a_draft_learns_from_good_packets_and_catches_the_bad_one(agents, signed_in):
    for amount in (10, 20.5):
        agents.work(agents.hand_off(payload={"amount": amount}, rationale="Asked for"), output={"id": "r1"})
    bad = agents.hand_off(payload={"amount": "ten"}, rationale="Asked for")

    page = signed_in("viewer").get("/p/support/contract-draft/", {"packet": bad})

    assert page.context["contract"].body == {
        "route": {"source": "planner", "target": "coder"},
        "onViolation": "warn",
        "require": ["rationale"],
        "payloadSchema": {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]},
        "outputSchema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    }
    assert "It would have flagged 1 of the last 3 handoffs" in " ".join(page.text.split())
    assert "It would have caught" in page.text


def test_a_trial_follows_rooms_and_stores_nothing(agents, signed_in, project):
    agents.send("agent.joined", actor="payer", room="treasury")
    packets = [
        agents.hand_off(target=target, payload=amount)
        for target, amount in [("payer", 5), ("payer", 900), ("other", 900)]
    ]
    text = "{name: pay, version: 1, route: {target: treasury}, onViolation: reject, payloadSchema: {maximum: 500}}"

    page = signed_in("viewer").post("/p/support/contract-draft/", {"text": text})

    assert "It would have rejected 1 of the last 2 handoffs" in " ".join(page.text.split())
    assert [catch.packet.id for catch in page.context["trial"].catches] == [packets[1]]
    assert all_contracts(project.pk) == []


def test_a_mistake_keeps_what_was_typed(signed_in):
    text = "name: <b>pay</b>\nversion: 1\nonViolation: refuse"

    page = signed_in().post("/p/support/contract-draft/store/", {"text": text})

    assert (page.status_code, html.escape(text) in page.text) == (422, True)
    assert "onViolation must be" in page.text


def test_the_page_shows_versions_their_difference_and_breaches(agents, signed_in):
    admin = signed_in()
    for version, most in [(1, 500), (2, 100)]:
        text = f"name: pay\nversion: {version}\npayloadSchema: {{maximum: {most}}}\noutputSchema: {{type: number}}"
        stored = admin.post("/p/support/contract-draft/store/", {"text": text})
    agents.hand_off(contract="pay", payload=300)
    agents.work(agents.hand_off(contract="pay", payload=3), output=[])

    page = admin.get(stored.url).text

    assert "<del>  maximum: 500</del><ins>  maximum: 100</ins>" in page
    assert "300 is greater than the maximum of 100" in page
    assert "output is a list, not a number" in page
    assert [row["breaches"] for row in admin.get("/p/support/contracts/").context["rows"]] == [2]
