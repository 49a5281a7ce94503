"""Watching never breaks the app, and gating never fails open."""

import asyncio
import json
import os
import time

import pytest

from harness import PATIENCE, despite_load, eventually, meanwhile
from transom_client import AsyncTransom, Refused, TimedOut, Transom, UnknownPacket, _connection


def test_events_wait_for_the_server_and_keep_their_order(relay, person, caplog):
    relay.cut()
    transom = Transom(relay.url)
    run = transom.run("Away")
    lead = run.agent("lead")
    for number in range(1200):
        lead.say(str(number))
    assert not transom.flush(0.1)
    eventually(lambda: "still trying" in caplog.text)

    relay.mend()

    assert transom.flush(PATIENCE)
    assert person.messages(run.id) == [str(number) for number in range(1200)]
    assert (transom.stats.sent, transom.stats.pending) == (1201, 0)


def test_an_event_whose_receipt_is_lost_is_sent_again_and_stored_once(relay, person):
    transom = Transom(relay.url)
    run = transom.run("Deaf")
    transom.flush(PATIENCE)
    relay.swallow = b""
    run.agent("lead").say("Once.")
    assert relay.swallowed.wait(PATIENCE)
    assert transom.stats.pending == 1

    relay.cut()
    relay.mend()

    assert transom.flush(PATIENCE)
    assert person.messages(run.id) == ["Once."]


def test_overflow_is_counted_and_logged_and_spares_endings(relay, person, caplog):
    transom = Transom(relay.url, buffer_bytes=20_000)
    run = transom.run("Flood")
    lead = run.agent("lead")
    packet = lead.hand_off("clerk", "Refund")
    work = transom.accept(packet)

    relay.cut()
    for number in range(1000):
        lead.say(str(number))
    lost = lead.hand_off("clerk", "Refund " * 100)
    with work:
        pass
    stats = transom.stats
    relay.mend()

    assert packet.wait(PATIENCE).ok
    kept = person.messages(run.id)
    assert kept == [str(number) for number in range(len(kept))]
    assert 50 < len(kept) < 200
    assert stats.dropped == 1001 - len(kept)
    assert caplog.text.count("was dropped") == 1
    with pytest.raises(UnknownPacket, match="buffer"):
        transom.accept(lost)


def test_a_refused_event_costs_no_other(relay, person):
    transom = Transom(relay.url)
    run = transom.run("Mixed")
    lead = run.agent("lead")

    lead.say("Before.")
    lead.say("x" * (9 << 20))
    lead.say({"not": "text"})
    lead.hand_off("clerk", "Nested too deep", payload=json.loads("[" * 150 + "]" * 150))
    lead.say("After.")

    assert transom.flush(PATIENCE)
    assert (person.messages(run.id), transom.stats.refused) == (["Before.", "After."], 3)


def test_an_event_too_large_for_a_frame_does_not_block_the_rest(person):
    transom = Transom(buffer_bytes=64 << 20)
    run = transom.run("Huge")
    lead = run.agent("lead")

    lead.say("x" * (40 << 20))
    lead.say("After.")

    assert transom.flush(PATIENCE)
    assert (person.messages(run.id), transom.stats.refused) == (["After."], 1)


def test_an_event_that_a_proxy_hangs_up_on_does_not_block_the_rest(relay, person):
    relay.limit = 1 << 20
    transom = Transom(relay.url)
    run = transom.run("Proxied")
    lead = run.agent("lead")

    lead.say(os.urandom(2 << 20).hex())
    lead.say("After.")

    assert transom.flush(PATIENCE)
    assert (person.messages(run.id), transom.stats.refused) == (["After."], 1)


@pytest.mark.parametrize(("short", "then"), [(0.2, 0.2), (PATIENCE, 55)], ids=["late", "early"])
def test_polls_get_shorter_only_if_a_long_one_is_cut_off_late(relay, person, monkeypatch, short, then):
    monkeypatch.setattr(_connection, "SHORT_POLL_SECONDS", short)
    run = Transom(relay.url).run("Polled")
    asking = meanwhile(run.agent("clerk").escalate, "Refund?")
    eventually(lambda: relay.waits)
    time.sleep(0.3)

    relay.cut()
    relay.mend()
    eventually(lambda: len(relay.waits) > 1)
    person.answer(run.id, "approve")

    assert asking.result(PATIENCE).approved
    assert relay.waits[:2] == [55, then]


def test_nothing_is_accepted_or_approved_without_the_server(transom, relay, lead):
    packet = lead.hand_off("clerk", "Refund")
    transom.flush(PATIENCE)
    relay.cut()
    away = Transom(relay.url, server_timeout=0.2)

    with pytest.raises(TimedOut, match="had not answered"):
        away.accept(packet.id)
    with pytest.raises(TimedOut):
        away.run().agent("clerk").escalate("Refund?", timeout=0.2)


def test_a_claim_whose_answer_was_lost_is_won_by_trying_again(relay, lead, person):
    packet = lead.hand_off("clerk", "Refund", expected_output="An id")
    relay.swallow = b"packet.acknowledged"

    async def give_up_once_it_is_granted():
        accepting = asyncio.ensure_future(AsyncTransom(relay.url).accept(packet.id))
        await asyncio.to_thread(relay.swallowed.wait, PATIENCE)
        accepting.cancel()

    asyncio.run(give_up_once_it_is_granted())
    assert person.read("packets", packet.id)["owner"] == "clerk"
    relay.mend()

    assert Transom(relay.url).accept(packet.id).complete("r1").findings == ()


def test_completing_without_the_server_is_not_ok_yet_is_delivered_later(relay, lead):
    packet = lead.hand_off("clerk", "Refund")
    worker = Transom(relay.url, server_timeout=1)
    with despite_load(worker.accept, packet.id) as work:
        relay.cut()
        outcome = work.complete("r1")
    assert (outcome.status, outcome.ok) == ("unknown", False)

    relay.mend()

    assert packet.wait(PATIENCE).output == "r1"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"TRANSOM_TOKEN": ""}, "TRANSOM_TOKEN is not set"),
        ({"TRANSOM_TOKEN": "“quoted”"}, "TRANSOM_TOKEN has characters"),
        ({"TRANSOM_TOKEN": "wrong"}, "token"),
        ({"TRANSOM_URL": "localhost:8000"}, "TRANSOM_URL must look like"),
    ],
)
def test_bad_settings_are_logged_when_watching_and_raised_when_gating(monkeypatch, caplog, settings, cause):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    with Transom().run("Misconfigured") as run:
        clerk = run.agent("clerk")
        packet = clerk.hand_off(clerk, "Refund")
        with pytest.raises(Refused, match=cause):
            clerk.accept(packet)
        with pytest.raises(Refused, match=cause):
            meanwhile(clerk.escalate, "Refund?").result(PATIENCE)

    eventually(lambda: cause in caplog.text)


def test_a_viewers_token_cannot_accept(transom, server, lead):
    packet = lead.hand_off("clerk", "Refund")
    transom.flush(PATIENCE)

    viewer = Transom(token=server.token("viewer"), server_timeout=PATIENCE)

    with pytest.raises(Refused, match="403"):
        viewer.accept(packet.id)
    with pytest.raises(Refused, match="viewer token"):
        viewer.run().agent("clerk", room="payments").accept(packet.id)


def test_settings_may_be_pasted_with_spaces_and_a_slash(server, person):
    transom = Transom(f" {server.url}/ ", server.token("agent") + "\r\n")
    run = transom.run("Pasted")

    assert transom.flush(PATIENCE)
    assert person.read("runs", run.id)["name"] == "Pasted"
