import io
import json

import pytest
from django.core.management import CommandError, call_command

from handoffs.queries.training import training_lines
from tests.postmortems.stories import SCHEMA, refund
from tests.support.agents import Agents


@pytest.fixture
def rows(project):
    def read(kind, **filters):
        return [json.loads(line) for line in "".join(training_lines(project.pk, kind, **filters)).splitlines()]

    return read


def attempt(agents, days, retry_of=None, **fields):
    packet = agents.hand_off(outputSchema=SCHEMA, meta={"retryOf": retry_of}, **fields)
    agents.work(packet, output={"days": days})
    return packet


def said(turns):
    return turns[-1]["content"]


def test_an_example_holds_the_brief_the_output_and_who_judged_it(agents, rows):
    packet = attempt(agents, 30, objective="Find the window", payload={"land": "Österreich"})

    (row,) = rows("sft")

    asked, answered = row["messages"]
    assert asked["content"].startswith('Find the window\n\nPayload:\n{"land": "Österreich"}')
    assert answered == {"role": "assistant", "content": '{"days": 30}'}
    assert (row["runId"], row["packetId"], row["judgedBy"], row["judge"]) == (agents.run, packet, "verifier", "transom")


def test_the_prompt_shows_the_schema_that_a_contract_asked_for(agents, api, rows):
    api("admin").put_contract("window", outputSchema=SCHEMA)
    agents.work(agents.hand_off(contract="window"), output={"days": 30})

    assert rows("sft")[0]["messages"][0]["content"].endswith(f"Output schema:\n{json.dumps(SCHEMA)}")


def test_unchecked_tainted_and_broken_work_is_no_example(agents, rows):
    wrong = attempt(agents, "many")
    attempt(agents, 1, consumes=[wrong])
    agents.work(agents.hand_off(), output={"days": 2})
    overreaching = agents.hand_off(outputSchema=SCHEMA, tools=[])
    agents.send("tool.invoked", overreaching, toolName="shell")
    agents.end(overreaching, output={"days": 3})

    assert rows("sft") == []
    labelled = [(row["packetId"], row["label"], row["broken"]) for row in rows("labelled")]
    assert labelled == [(wrong, False, True), (overreaching, True, True)]


def test_a_persons_verdict_overrides_the_verifier(agents, api, rows):
    packet = attempt(agents, 30)

    api("approver").post(f"packets/{packet}/verdict", {"verdict": "FAIL"})

    assert rows("sft") == []
    assert [(row["label"], row["judgedBy"], row["judge"]) for row in rows("labelled")] == [
        (False, "person", "approver")
    ]


def test_each_failure_in_a_chain_is_paired_with_the_retry_that_passed(agents, rows):
    first = attempt(agents, "one")
    second = attempt(agents, "two", first)
    third = attempt(agents, 3, second)
    attempt(agents, "never mended")

    pairs = [(row["rejectedPacketId"], row["packetId"], said(row["chosen"])) for row in rows("preference")]

    assert pairs == [(first, third, '{"days": 3}'), (second, third, '{"days": 3}')]


def test_a_persons_edit_is_preferred_to_the_proposal(agents, api, rows):
    approver = api("approver")
    approver.decide(agents.escalate(proposal={"amount": 900}), "edit", proposal={"amount": 90})
    approver.decide(agents.escalate(proposal={"amount": 5}), "approve")
    tainted = agents.hand_off(consumes=[attempt(agents, "many")])
    approver.decide(agents.escalate(tainted, proposal=1), "edit", proposal=2)

    (row,) = rows("preference")

    assert [said(row[key]) for key in ("prompt", "chosen", "rejected")] == [
        "Refund 900 EUR?",
        '{"amount": 90}',
        '{"amount": 900}',
    ]
    assert (row["pair"], row["judgedBy"]) == ("edit", "person")


def test_an_edit_at_the_gate_is_kept_out_of_its_own_prompt(agents, api, rows):
    admin = api("admin")
    admin.put_contract("refund", requireApproval=True)
    held = agents.hand_off(contract="refund", payload={"amount": 900}, outputSchema=SCHEMA)
    admin.decide(agents.packet(held)["escalationId"], "edit", proposal={"amount": 77})
    agents.work(held, output={"days": 1})

    (pair,), (example,) = rows("preference"), rows("sft")

    assert "amount" not in said(pair["prompt"])
    assert '{"amount": 77}' in example["messages"][0]["content"]


def test_every_row_of_a_format_has_the_same_columns_and_valid_text(agents, api, rows):
    attempt(agents, 3, attempt(agents, "nul \x00 and half \ud83d"))
    api("approver").decide(agents.escalate(proposal="a"), "edit", proposal="b")

    retry, edit = rows("preference")

    assert {key: type(value) for key, value in retry.items()} == {key: type(value) for key, value in edit.items()}
    assert said(retry["rejected"]).encode()


def test_filters(api, rows):
    one, other = Agents(api()), Agents(api())
    refund(one, 30)
    mine = attempt(other, 1, target="counter")

    assert len(rows("sft")) == 2
    assert [row["packetId"] for row in rows("sft", run_id=other.run)] == [mine]
    assert [row["packetId"] for row in rows("sft", target="counter")] == [mine]
    assert one.api.get("training?format=csv").status_code == 422
    assert one.api.get("training?runId=nowhere").status_code == 404


def test_the_command_prints_the_same_rows(agents, rows):
    attempt(agents, 30)
    printed = io.StringIO()

    call_command("training", project="support", format="labelled", stdout=printed)

    assert [json.loads(line) for line in printed.getvalue().splitlines()] == rows("labelled") != []
    with pytest.raises(CommandError, match="no run nowhere"):
        call_command("training", project="support", run="nowhere")
