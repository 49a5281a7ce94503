"""What the hook removes never reaches the server."""

import json
import re

import pytest

from harness import PATIENCE, meanwhile
from transom_client import Duplicate, Transom, UnknownPacket

CARD = "4111111111111111"


def mask_cards(content):
    return json.loads(re.sub(r"\d{16}", "[card]", json.dumps(content)))


@pytest.fixture
def transom():
    return Transom(redact=mask_cards, server_timeout=PATIENCE)


def test_a_secret_is_in_no_event_and_the_checksum_holds(transom, run, lead, clerk, person):
    payload = {"card": CARD}
    lead.say(f"The card is {CARD}.")
    packet = lead.hand_off(clerk, f"Refund {CARD}", payload=payload, expected_output="An id")
    with pytest.raises(ValueError, match=CARD), clerk.accept(packet) as work, work.tool("pay", CARD):
        assert (work.payload, work.findings) == ({"card": "[card]"}, ())
        asking = meanwhile(work.escalate, f"Use {CARD}?", proposal=payload)
        person.answer(run.id, "approve")
        assert asking.result(PATIENCE).proposal == {"card": CARD}
        raise ValueError(f"{CARD} has expired")
    transom.flush(PATIENCE)

    log = json.dumps(person.events(run.id))
    assert (CARD in log, "[card] has expired" in log) == (False, True)


def test_a_hook_that_works_in_place_leaves_the_apps_data_alone(person):
    def drop_card(content):
        content.get("payload", {}).pop("card", None)
        return content

    payload = {"card": CARD, "amount": 9}
    transom = Transom(redact=drop_card)

    packet = transom.run().agent("lead").hand_off("clerk", "Refund", payload=payload)

    assert (transom.accept(packet).payload, payload["card"]) == ({"amount": 9}, CARD)


def test_keys_that_look_like_secrets_stay_apart(lead, clerk, unique):
    clerk.accept(lead.hand_off(clerk, "Refund", idempotency_key=f"{unique}/{'1' * 16}"))

    assert clerk.accept(lead.hand_off(clerk, "Refund", idempotency_key=f"{unique}/{'2' * 16}")).complete().ok


def test_an_edit_keeps_the_secrets_that_it_did_not_touch(run, clerk, person):
    lines = [{"card": CARD, "amount": 1}, {"card": "5" * 16, "amount": 2}]
    asking = meanwhile(clerk.escalate, "Refund?", proposal={"card": CARD, "amount": 900, "rush": 1, "lines": lines})
    shown = person.asked(run.id)[0]["proposal"]

    person.answer(run.id, "edit", proposal={**shown, "amount": 90, "rush": True, "lines": shown["lines"][1:]})

    approved = asking.result(PATIENCE).proposal
    assert approved == {"card": CARD, "amount": 90, "rush": True, "lines": lines[1:]}
    assert approved["rush"] is True


def test_proposals_that_differ_only_in_a_secret_are_two_questions(run, clerk, person):
    for card in (CARD, "5" * 16):
        meanwhile(clerk.escalate, "Refund?", proposal={"card": card})

    assert [question["proposal"] for question in person.asked(run.id, 2)] == [{"card": "[card]"}] * 2


@pytest.mark.parametrize("hook", [lambda content: 1 / 0, lambda content: None], ids=["raises", "returns nothing"])
def test_a_broken_hook_lets_nothing_out_and_loses_no_completion(run, lead, person, unique, hook):
    broken = Transom(redact=hook)
    packet = lead.hand_off("clerk", "Refund", idempotency_key=unique)

    with broken.accept(packet) as work:
        work.say(CARD)
        with pytest.raises(UnknownPacket, match="could not be written"):
            broken.accept(work.hand_off("bank", "Pay", payload=CARD))
        with pytest.raises((ZeroDivisionError, TypeError)):
            work.escalate(f"Use {CARD}?")
        assert not work.complete(CARD).ok

    assert CARD not in json.dumps(person.events(run.id))
    with pytest.raises(Duplicate):
        broken.accept(packet.retry())
