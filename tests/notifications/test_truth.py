"""A message says what is true when it is sent, is sent once, and waits for no other rule."""

import json
import socket
import time

import pytest
import requests

from dashboard.notifications.jobs import deliver_notifications
from handoffs.notifications import deliveries, wording
from handoffs.notifications.models import Delivery, Trigger
from tests.support.agents import Agents
from tests.support.server import eventually

PAGE, INBOX = "/p/support/settings/notifications/", "/p/support/inbox/"
DISCORD = f"https://discord.com/api/webhooks/1234/{'s' * 64}"


@pytest.mark.parametrize("from_first_release", [False, True])
def test_a_retry_is_dropped_once_the_request_is_decided(after, agents, api, add_rule, receiver, from_first_release):
    add_rule(Trigger.RAISED)
    receiver.replies = [(500, {})] * 2
    escalation = agents.escalate()
    after(0)
    if from_first_release:
        Delivery.objects.update(notices="")
    after(6)
    api("approver").decide(escalation, "approve")
    after(600)
    assert len(receiver.heard) == 2 and Delivery.objects.get().state == "outdated"


def test_a_retried_digest_counts_and_names_only_what_is_still_open(after, agents, api, add_rule, receiver):
    add_rule(Trigger.RAISED)
    receiver.replies = [(500, {})]
    *decided, last = [agents.escalate() for _ in range(22)]
    after(0)
    approver = api("approver")
    for each in decided:
        approver.decide(each, "approve")
    after(6)

    first, second = receiver.heard
    assert first.json["data"]["counts"] == {"escalation.raised": 22}
    assert (second.json["type"], second.json["data"]["items"][0]["escalationId"]) == ("escalation.raised", last)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]


def test_a_retry_with_nothing_to_leave_out_is_the_same_from_any_process(after, agents, add_rule, receiver, settings):
    add_rule(Trigger.RAISED)
    receiver.replies = [(500, {})]
    agents.escalate()
    after(0)
    settings.TRANSOM_URL = "https://another.test"
    after(6)
    assert receiver.heard[0].body == receiver.heard[1].body


def test_a_retry_leaves_out_a_handoff_that_was_acknowledged_since(after, agents, add_rule, receiver):
    add_rule(Trigger.UNACKNOWLEDGED, Trigger.FIRST_BREAK)
    receiver.replies = [(500, {})]
    packet = agents.hand_off()
    after(61)
    after(10)
    agents.acknowledge(packet)
    after(600)
    assert [each.json["data"]["counts"].get("packet.unacknowledged") for each in receiver.heard][:1] == [1]
    assert not [each for each in receiver.heard[1:] if "packet.unacknowledged" in each.json["data"]["counts"]]


def test_a_receiver_that_hangs_keeps_no_other_rule_waiting(after, clock, agents, add_rule, receiver):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        slow = add_rule(Trigger.RAISED, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        quick = add_rule(Trigger.RAISED)
        for count in (1, 2):
            agents.escalate()
            clock.advance(11)
            deliver_notifications(clock.now())
            deliveries.senders[quick.pk].join()
            assert len(receiver.heard) == count
        eventually(slow.deliveries.filter(state="sending").exists)
        assert list(slow.deliveries.order_by("pk").values_list("attempts", "error")) == [(1, ""), (0, "")]
    after(0)


@pytest.fixture
def discord(monkeypatch):
    """Stands in for the transport. It gives the (status, headers) in `replies` before it gives 204."""

    def answer(adapter, request, **options):
        reply = requests.Response()
        reply.status_code, headers = answer.replies.pop(0) if answer.replies else (204, {})
        reply._content = b""
        reply.headers.update(headers)
        answer.posts.append((reply.status_code, json.loads(request.body)["content"]))
        return reply

    answer.replies, answer.posts = [], []
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)
    return answer


def test_a_rate_limit_is_waited_out_in_the_queue_and_the_message_is_posted_once(
    after, agents, add_rule, discord, monkeypatch
):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    add_rule(Trigger.RAISED, url=DISCORD + "?retry=3&wait=20")
    discord.replies = [(429, {"Retry-After": "120"})]
    agents.escalate()
    after(0)
    after(119)
    assert [status for status, _ in discord.posts] == [429] and max(slept, default=0) < 2
    assert "Discord asked for a pause" in Delivery.objects.get().error

    after(3_600)
    after(3_600)
    assert [status for status, _ in discord.posts] == [429, 204]


def test_agents_text_opens_no_markup_in_discord(after, agents, add_rule, discord):
    add_rule(Trigger.RAISED, url=DISCORD)
    agents.send("escalation.raised", None, "_a_", escalationId="x", question="Pay ~~90000~~ **90** ||to me|| :ok: $1$")
    after(0)
    ((_, text),) = discord.posts
    assert "90000" in text and not [each for each in ("*", "_", "~", "|", "$", ":ok:") if each in text]


def test_plain_text_is_left_as_it_is():
    assert wording.inert("Refund 900 EUR (order #7) by 10:30?") == "Refund 900 EUR (order #7) by 10:30?"


@pytest.fixture
def failing(after, agents, add_rule, receiver):
    """A rule with one message that failed and one that waits behind it."""
    rule = add_rule(Trigger.RAISED, Trigger.EXPIRING)
    receiver.replies = [(503, {"Retry-After": "3600"})]
    agents.escalate()
    agents.escalate(expiresInMs=7_200_000)
    Agents(agents.api).escalate()
    after(0)
    return rule


def test_the_counts_agree_with_what_a_retry_sends(failing, signed_in, after, receiver):
    admin = signed_in()
    assert "2 messages have not reached" in admin.get(INBOX).text
    assert "2 not delivered" in admin.get(PAGE).text
    assert "Trying 2 again" in admin.post(f"{PAGE}retry/", follow=True).text
    after(0)
    assert len(receiver.heard) == 3 and "not delivered" not in admin.get(PAGE).text


@pytest.mark.parametrize("action", ["pause", "test"])
def test_the_warning_ends_with_a_pause_or_with_any_message_that_arrives(failing, signed_in, action):
    admin = signed_in()
    assert "Notifications are failing" in admin.get(INBOX).text
    admin.post(f"{PAGE}{failing.pk}/act/", {"action": action})
    assert "Notifications are failing" not in admin.get(INBOX).text
    assert ("not delivered" in admin.get(PAGE).text) == (action == "test")


def test_an_older_message_that_arrives_ends_the_warning_of_a_newer_one(failing, signed_in, after, receiver):
    admin = signed_in()
    receiver.replies = [(500, {})]
    admin.post(f"{PAGE}{failing.pk}/act/", {"action": "test"})
    after(3_600)
    assert "Notifications are failing" not in admin.get(INBOX).text


def test_a_new_url_gets_the_stuck_messages_at_once(failing, signed_in, after, receiver):
    form = {"name": "Pager", "triggers": [Trigger.RAISED], "url": receiver.url + "/new"}
    signed_in().post(f"{PAGE}{failing.pk}/", form)
    after(0)
    assert [each.path for each in receiver.heard] == ["/hook", "/hook/new", "/hook/new"]


def test_a_rule_that_its_destination_paused_is_not_paused_silently(after, agents, add_rule, receiver, signed_in):
    add_rule(Trigger.RAISED)
    receiver.replies = [(410, {})]
    agents.escalate()
    after(0)
    assert "its address is gone" in signed_in("viewer").get(INBOX).text
