"""Deleting a run, by hand and by age."""

import json
import uuid

import pytest
from django.apps import apps

from dashboard.accounts.models import AuditEntry
from dashboard.links import link
from dashboard.operations.retention import apply_retention
from dashboard.postmortems.models import PostMortem
from handoffs.actions.deletion import delete_runs, finish_deletions
from handoffs.actions.rebuild import rebuild
from handoffs.ingest.traces import take_spans
from handoffs.models import ClaimRow, EventRow, Project, RouteRow, Row, RunRow
from handoffs.store import removal
from tests.formats.otlp.memory import Trace
from tests.operations.team import state
from tests.support.agents import Agents
from tests.support.project_state import SENDER
from tests.support.server import ROOT

DAY = 24 * 3600


def delete(client, run):
    return client.post(link("delete-run", "support", run))


def leftovers(project):
    # What is usual on a route belongs to the project, and holds no values.
    tables = [each for each in apps.get_models() if issubclass(each, Row) and each is not RouteRow]
    return {each.__name__ for each in tables if each.objects.filter(project=project).exists()}


def retain(project, days, clock):
    Project.objects.filter(pk=project.pk).update(retention_days=days)
    batches = 0
    while apply_retention(clock.now()):
        batches += 1
    return batches


def runs():
    return set(RunRow.objects.values_list("run_id", flat=True))


def test_an_admin_deletes_a_run_with_all_that_was_kept_about_it(api, project, signed_in):
    elsewhere = Agents(api(project=Project.objects.create(name="billing")), run="order 17")
    agents, admin = Agents(api(), run="order 17"), signed_in()
    kept, packet = elsewhere.hand_off(), agents.hand_off(owns=["report.md"])
    agents.say("coder", "On it")
    api("approver").decide(agents.escalate(packet), "approve")
    PostMortem.objects.create(project=project, run_id=agents.run, started_by="admin")
    assert "post-mortem is deleted too" in admin.get(link("delete-run", "support", agents.run)).text

    assert delete(admin, agents.run).status_code == 302

    assert leftovers(project) == set()
    assert not PostMortem.objects.exists()
    assert agents.api.get("runs/order%2017").status_code == delete(admin, agents.run).status_code == 404
    assert elsewhere.packet(kept)["delivery"] == "awaiting"
    assert AuditEntry.objects.get(action="deleted run", subject="order 17").who == admin.user.username


@pytest.mark.parametrize("role", ["viewer", "approver"])
def test_nobody_else_may(agents, signed_in, role):
    agents.hand_off()

    assert delete(signed_in(role), agents.run).status_code == 403
    assert runs() == {agents.run}


def test_a_run_in_which_an_agent_waits_for_a_person_is_not_deleted(agents, signed_in):
    agents.escalate()

    reply = delete(signed_in(), agents.run)

    assert (reply.status_code, runs()) == (409, {agents.run})
    assert "waiting for a person" in reply.text


def test_a_key_outlives_its_run_and_a_rebuild_and_a_resource_does_not(api, project, signed_in):
    first, later = Agents(api()), Agents(api())
    paid = first.hand_off(idempotencyKey="pay-17")
    first.work(paid)
    first.work(first.hand_off(idempotencyKey="pay-18"), "failed")
    first.acknowledge(first.hand_off(idempotencyKey="pay-19", owns=["ledger"]))
    delete(signed_in(), first.run)
    rebuild(project.pk)

    assert later.packet(later.hand_off(idempotencyKey="pay-17"))["duplicateOf"] == f"transom:deleted:{paid}"
    assert later.findings(later.hand_off(idempotencyKey="pay-18", owns=["ledger"])) == set()
    assert later.findings(later.hand_off(idempotencyKey="pay-19")) == {"duplicate_work"}
    first.api.post("events", first.events[0])
    assert first.findings(paid) == {"duplicate_work"}

    before = state(later.api), set(ClaimRow.objects.values_list("claim", "packet_id"))
    rebuild(project.pk)
    assert (state(later.api), set(ClaimRow.objects.values_list("claim", "packet_id"))) == before


def test_the_records_of_other_formats_go_too_and_can_be_sent_again(api, project, clock):
    lines = (ROOT / "tests/data/captures/ahp/packets-complete.jsonl").read_text().splitlines()
    packets, agent = list(map(json.loads, lines)), api()
    accepted = agent.post("events?runId=r", packets).json()["accepted"]
    assert "RecordRow" in leftovers(project)
    clock.advance(seconds=DAY)
    clock.advance(seconds=2 * DAY)

    retain(project, 1, clock)

    assert leftovers(project) == set()
    assert agent.post("events?runId=r", packets).json()["accepted"] == accepted


def test_retention_is_off_until_it_is_set(agents, clock):
    agents.work(agents.hand_off())
    clock.advance(seconds=10_000 * DAY)

    assert not apply_retention(clock.now())
    assert runs() == {agents.run}


def test_retention_spares_what_is_recent_or_waiting_or_has_a_post_mortem(api, project, clock):
    old, revived, waiting, studied = (Agents(api()) for _ in range(4))
    elsewhere = Agents(api(project=Project.objects.create(name="billing")))
    for each in (old, revived, waiting, studied, elsewhere):
        each.work(each.hand_off())
    waiting.escalate()
    PostMortem.objects.create(project=project, run_id=studied.run, started_by="admin")
    clock.advance(seconds=2 * DAY)
    revived.say("coder", "One more thing")
    clock.advance(seconds=29 * DAY)

    retain(project, 30, clock)

    assert runs() == {revived.run, waiting.run, studied.run, elsewhere.run}
    before = state(old.api)
    rebuild(project.pk)
    assert state(old.api) == before


def test_retention_works_in_small_batches_of_whole_runs(api, project, clock):
    for story in (Agents(), Agents(), Agents()):
        api().post("events", [story.event("message.posted", actor="coder") for _ in range(1_100)])
    clock.advance(seconds=2 * DAY)

    assert retain(project, 1, clock) == 3
    assert leftovers(project) == set()


@pytest.fixture
def half_deleted(api, project, clock, monkeypatch):
    """A large run with spans and handoffs of its own, beside another. The server stopped after the first step."""
    monkeypatch.setattr(removal, "_ROWS", 20)
    trace, story, other = Trace("large"), Agents(api(), "large"), Agents(api())
    take_spans(project.pk, [span for at in range(30) for span in trace.turn(f"a{at}", at, "f" * 16)], SENDER)
    for _ in range(30):
        story.hand_off(payload=uuid.uuid4().hex * 400)
    other.hand_off(ackTimeoutMs=5_000)
    delete_runs(project.pk, ["large"])
    assert {"EventRow", "RecordRow", "PieceRow", "Deletion"} <= leftovers(project)
    return story, other


def test_a_large_run_is_gone_at_once_and_takes_no_events_until_its_rows_are(half_deleted, project, clock):
    story, other = half_deleted
    assert (runs(), story.api.get("runs/large").status_code) == ({other.run}, 404)
    assert story.api.get("packets/large-p30").status_code == 404
    late = story.event("packet.acknowledged", "large-p30")
    reply = story.api.post("events", late)
    assert (reply.status_code, reply.json()["message"]) == (503, "The run large is being deleted. Try again.")
    clock.advance(seconds=100)
    assert other.findings(f"{other.run}-p1") == {"unacknowledged"}

    finish_deletions(clock.now())

    assert set(EventRow.objects.values_list("run_id", flat=True)) == runs() == {other.run}
    assert leftovers(project).isdisjoint({"RecordRow", "PieceRow", "Deletion", "TraceRow", "FactsRow", "TraceRunRow"})
    assert story.api.post("events", late).status_code == 200
    assert story.api.read("runs/large")["counts"]["events"] == 1


def test_a_rebuild_does_not_bring_back_part_of_a_deleted_run(half_deleted, project):
    rebuild(project.pk)

    assert set(EventRow.objects.values_list("run_id", flat=True)) == runs() == {half_deleted[1].run}
