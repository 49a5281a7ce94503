import subprocess
import sys

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from standardwebhooks import Webhook

from handoffs.actions.deletion import delete_runs
from handoffs.models import Project
from handoffs.notifications import deliveries
from handoffs.notifications.models import Delivery, Notice, Trigger
from handoffs.store.writer import committing
from tests.support.agents import Agents
from tests.support.server import ROOT


def kinds(receiver):
    return [each.json["type"] for each in receiver.heard]


def test_a_request_is_told_once_signed_and_with_a_link_but_without_its_proposal(after, agents, add_rule, receiver):
    rule = add_rule(Trigger.RAISED)
    escalation = agents.escalate(proposal={"iban": "DE89"})
    agents.api.post("events", agents.events[-1] | {"eventId": "again"})
    after(0)
    after(600)

    (heard,) = receiver.heard
    message = Webhook(rule.secret).verify(heard.body, heard.headers)
    assert message["type"] == "escalation.raised"
    assert message["data"]["url"] == f"https://transom.test/p/support/inbox/{escalation}/"
    assert message["data"]["items"][0]["question"] == "Refund 900 EUR?"
    assert b"DE89" not in heard.body


def test_a_held_handoff_is_a_request_too(after, agents, api, add_rule, receiver):
    add_rule(Trigger.RAISED)
    api("admin").put_contract("pay", route={"source": "*", "target": "coder"}, requireApproval=True)
    packet = agents.hand_off()
    after(0)
    assert receiver.heard[0].json["data"]["items"][0]["packetId"] == packet


def test_a_reminder_comes_before_expiry_unless_someone_decided(after, agents, api, add_rule, receiver):
    add_rule(Trigger.EXPIRING)
    waiting, decided = agents.escalate(expiresInMs=600_000), agents.escalate(expiresInMs=600_000)
    agents.escalate()
    api("approver").decide(decided, "approve")
    after(440)
    assert receiver.heard == []

    after(10)
    assert kinds(receiver) == ["escalation.expiring"]
    assert receiver.heard[0].json["data"]["items"][0]["escalationId"] == waiting


def test_each_rule_hears_only_what_it_asked_for_in_its_own_project(after, agents, add_rule, receiver):
    add_rule(Trigger.REJECTED, url=receiver.url + "/rejected")
    add_rule(Trigger.UNACKNOWLEDGED, url=receiver.url + "/unacknowledged")
    add_rule(project=Project.objects.create(name="other"))
    rejected, silent, late = agents.hand_off(), agents.hand_off(), agents.hand_off()
    agents.send("packet.rejected", rejected, reason="No sources")
    after(61)
    agents.acknowledge(late)
    after(10)

    told = {each.path: [item["packetId"] for item in each.json["data"]["items"]] for each in receiver.heard}
    assert told == {"/hook/rejected": [rejected], "/hook/unacknowledged": [silent]}


def test_a_first_break_is_told_once_even_when_only_the_whole_run_shows_it(after, agents, add_rule, receiver):
    add_rule(Trigger.FIRST_BREAK)
    parent = agents.hand_off("planner", "lead")
    for days in (14, 30):
        agents.work(agents.hand_off("lead", "scout", parentPacketId=parent), claims={"days": days})
    agents.acknowledge(parent)
    after(100)
    assert receiver.heard == []

    agents.end(parent)
    after(10)
    agents.work(agents.hand_off(consumes=[parent]), "failed")
    after(600)
    assert [each.json["data"]["items"][0]["code"] for each in receiver.heard] == ["contradiction"]


def test_a_storm_of_a_thousand_findings_is_one_digest(after, agents, add_rule, receiver):
    add_rule()
    storm = Agents()
    for _ in range(10):
        for _ in range(100):
            storm.send("packet.rejected", storm.hand_off(), reason="No")
        agents.api.post("events", storm.events[-200:])
        after(5)
    after(3_600)

    (heard,) = receiver.heard
    assert heard.json["type"] == "digest"
    assert heard.json["data"]["counts"] == {"run.first_break": 1, "packet.rejected": 1000}
    assert len(heard.body) < 20_000


def test_a_storm_that_never_ends_is_still_told(after, agents, add_rule, receiver):
    add_rule(Trigger.REJECTED)
    for _ in range(16):
        agents.send("packet.rejected", agents.hand_off(), reason="No")
        after(8)
    assert kinds(receiver) == ["digest"]


def test_a_burst_of_requests_follows_the_first_as_one_message(after, agents, add_rule, receiver):
    add_rule(Trigger.RAISED)
    for _ in range(6):
        agents.escalate()
        after(1)
    after(10)
    assert [each.json["data"]["counts"]["escalation.raised"] for each in receiver.heard] == [1, 5]


@pytest.mark.django_db(transaction=True)
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse")
def test_a_restored_export_notifies_nobody_even_when_its_deadlines_fire(after, agents, api, add_rule, receiver):
    agents.send("packet.rejected", agents.hand_off(), reason="No")
    agents.hand_off()
    agents.escalate(expiresInMs=600_000)
    export = b"".join(agents.api.get(f"runs/{agents.run}/export"))
    archive = Project.objects.create(name="archive")
    add_rule(project=archive)

    admin = api("admin", archive)
    assert admin.post("imports?filename=run.jsonl", export).json()["accepted"] == 4
    for seconds in (0, 100, 360, 600):
        after(seconds)
    assert [each["delivery"] for each in admin.items(f"runs/{agents.run}/packets")] == ["rejected", "unacknowledged"]
    assert receiver.heard == []


def test_a_commit_that_fails_leaves_no_notice(agents, add_rule):
    def fail(**signal):
        assert Notice.objects.exists()
        raise RuntimeError

    add_rule()
    committing.connect(fail)
    try:
        reply = agents.api.post("events", agents.event("escalation.raised", escalationId="x"))
    finally:
        committing.disconnect(fail)
    assert reply.status_code == 500 and not Notice.objects.exists()


def test_a_deleted_run_takes_its_messages_with_it(after, project, agents, add_rule):
    add_rule()
    agents.escalate(expiresInMs=600_000)
    after(0)
    assert Notice.objects.exists() and Delivery.objects.exists()
    delete_runs(project.pk, [agents.run])
    assert not Notice.objects.exists() and not Delivery.objects.exists()


def test_a_project_without_rules_pays_one_read(agents):
    with CaptureQueriesContext(connection) as queries:
        agents.hand_off()
    assert sum("notifications_" in each["sql"] for each in queries) == 1


def test_starting_up_does_not_load_apprise():
    check = "import django, sys; django.setup(); import dashboard.asgi, dashboard.jobs.schedule; "
    check += "sys.exit('apprise' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_failures_are_retried_with_growing_gaps_and_the_same_id(after, clock, agents, add_rule, receiver):
    add_rule(Trigger.RAISED)
    receiver.replies = [(500, {})] * 10
    agents.escalate()
    after(0)
    gaps = []
    while due := Delivery.objects.get().due:
        gaps.append((due - clock.now()) / 1e6)
        after(gaps[-1] - 1)
        assert len(receiver.heard) == len(gaps)
        after(1.001)

    assert gaps == pytest.approx(deliveries.RETRY_SECONDS, rel=0.11)
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.heard}) == 1
    assert (Delivery.objects.get().state, Delivery.objects.get().error) == ("failed", "It answered 500.")


def test_retry_after_is_heeded_and_gone_pauses_the_rule(after, agents, add_rule, receiver):
    rule = add_rule(Trigger.RAISED)
    receiver.replies = [(429, {"Retry-After": "600"}), (410, {})]
    agents.escalate()
    after(0)
    after(599)
    assert len(receiver.heard) == 1

    after(1)
    agents.escalate()
    after(600)
    rule.refresh_from_db()
    assert len(receiver.heard) == 2 and not rule.enabled


def test_a_leased_message_is_left_alone_until_its_sender_is_taken_for_dead(
    after, agents, add_rule, receiver, monkeypatch
):
    add_rule(Trigger.RAISED)
    agents.escalate()
    with monkeypatch.context() as crash:
        crash.setattr(deliveries, "_record", lambda *_: None)
        after(0)

    after(29)
    assert len(receiver.heard) == 1
    after(1)
    assert len(receiver.heard) == 2 and Delivery.objects.get().state == "sent"
