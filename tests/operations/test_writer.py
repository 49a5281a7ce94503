"""Who goes first when the writer is behind, and the rate limit in front of it."""

import threading
from concurrent.futures import wait
from queue import SimpleQueue

import pytest
from django.db import connection

from handoffs.ingest import submit
from handoffs.models import EventRow, Project
from handoffs.protocol import checks
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import checksum
from handoffs.store import log
from handoffs.store import writer as writing
from handoffs.store.writer import Unavailable, Writer
from tests.support.agents import Agents

SENDER = Sender("agent", "token:1")


@pytest.fixture
def held(transactional_db, project):
    """A running writer that is stuck in a job of `project`, and the function that lets it go."""
    writer, entered, released = Writer(), threading.Event(), threading.Event()
    writer.start()
    other = Project.objects.create(name="billing")
    writer.submit(project.pk, lambda project_state: entered.set() or released.wait(60))
    assert entered.wait(60)
    yield writer, other, released.set
    released.set()
    writer.stop()
    connection.close()


def test_a_decision_and_another_project_go_ahead_of_a_flood(held, project):
    writer, other, release = held
    order, items = [], submit.read_items([Agents().event("run.started")]) * 2_000
    jobs = [writer.submit(project.pk, lambda project_state: order.append("flood"), items) for _ in range(5)]
    writer.submit(project.pk, lambda project_state: order.append("decision"))
    writer.submit(other.pk, lambda project_state: order.append("other"), items)
    if connection.vendor == "postgresql":
        writer.submit(other.pk, lambda project_state: None, items).result(60)

    release()
    jobs[-1].result(60)

    assert sorted(order[:2]) == ["decision", "other"]
    assert order[2:] == ["flood"] * 5
    assert order[0] == ("other" if connection.vendor == "postgresql" else "decision")


def behind_each_other(held, project, works):
    """Jobs too large to be taken together. Gives their futures, and the state that each ran on."""
    writer, _, release = held
    states, items = [], submit.read_items([Agents().event("run.started")]) * 400

    def noting(work):
        return lambda project_state: states.append(project_state) or work(project_state)

    jobs = [writer.submit(project.pk, noting(each), items, may_join=True) for each in works]
    release()
    wait(jobs, 60)
    return jobs, states


def starting(run):
    items = submit.read_items([Agents(run=run).event("run.started")])
    return lambda project_state: admit(project_state, items[0], SENDER, 1)


@pytest.mark.parametrize(("seconds", "transactions"), [(600, 1), (0, 3)])
def test_jobs_that_may_join_share_a_young_transaction(held, project, monkeypatch, seconds, transactions):
    monkeypatch.setattr(writing, "_JOINING_SECONDS", seconds)

    jobs, states = behind_each_other(held, project, map(starting, "abc"))

    assert [each.result() for each in jobs] == [True] * 3
    assert len(set(states)) == transactions
    assert list(EventRow.objects.order_by("seq").values_list("run_id", flat=True)) == ["a", "b", "c"]
    assert held[0].queued_bytes == 0


def test_a_transaction_waits_for_a_job_that_is_expected(held, project, monkeypatch):
    monkeypatch.setattr(writing, "_JOINING_SECONDS", 600)
    writer, _, release = held
    states = SimpleQueue()

    with writer.expecting(project.pk):
        first = writer.submit(project.pk, states.put, [], may_join=True)
        release()
        state = states.get(timeout=60)
        assert not wait([first], 0.1).done
        second = writer.submit(project.pk, states.put, [], may_join=True)
        assert states.get(timeout=60) is state

    assert len(wait([first, second], 60).done) == 2


@pytest.mark.parametrize("who", ["a decision", "other events", "another project", "the clock"])
def test_it_waits_for_that_job_at_nobody_s_cost(held, project, monkeypatch, who):
    monkeypatch.setattr(writing, "_JOINING_SECONDS", 0.01 if who == "the clock" else 600)
    writer, other, release = held
    ran = threading.Event()

    with writer.expecting(project.pk):
        awaited = writer.submit(project.pk, lambda project_state: ran.set(), [], may_join=True)
        release()
        assert ran.wait(60)
        if who != "the clock":
            whose = other if who == "another project" else project
            awaited = writer.submit(whose.pk, starting("a"), None if who == "a decision" else [])

        assert wait([awaited], 60).done


def test_exporters_and_other_senders_take_turns(held, project):
    writer, _, release = held
    order, items = [], submit.read_items([Agents().event("run.started")]) * 400
    jobs = [
        writer.submit(project.pk, lambda project_state, name=name: order.append(name), items, may_join=name.isdigit())
        for name in "123ab"
    ]

    release()
    wait(jobs, 60)

    assert "".join(order) == "1a2b3"


def test_none_joins_while_a_decision_waits(held, project, monkeypatch):
    monkeypatch.setattr(writing, "_JOINING_SECONDS", 600)
    order = []

    def first(project_state):
        held[0].submit(project.pk, lambda project_state: order.append("decision"))

    _, states = behind_each_other(held, project, [first, lambda project_state: order.append("second")])

    assert order == ["decision", "second"]
    assert states[0] is not states[1]


def test_a_job_that_joins_and_fails_costs_the_others_nothing(held, project, monkeypatch):
    monkeypatch.setattr(writing, "_JOINING_SECONDS", 600)

    jobs, _ = behind_each_other(held, project, [starting("a"), lambda project_state: 1 / 0, starting("c")])

    assert (jobs[0].result(), type(jobs[1].exception()), jobs[2].result()) == (True, ZeroDivisionError, True)
    assert list(EventRow.objects.order_by("seq").values_list("seq", "run_id")) == [(1, "a"), (2, "c")]


def test_records_fill_the_queue_as_events_do_and_only_their_own_project_is_refused(held, project):
    writer, other, release = held
    packet = {"packetId": "m", "type": "task.assign", "sender": "a", "target": "b", "payload": "x" * 7_000_000}
    items = submit.read_items([packet])
    jobs = [writer.submit(project.pk, lambda project_state: "stored", items) for _ in range(6)]
    decision = writer.submit(project.pk, lambda project_state: "decided")
    elsewhere = writer.submit(other.pk, lambda project_state: "stored", items)
    release()

    assert [each.result(60) for each in (*jobs[:5], decision, elsewhere)] == [*["stored"] * 5, "decided", "stored"]
    with pytest.raises(Unavailable) as refusal:
        jobs[5].result(60)
    assert (refusal.value.status, refusal.value.code) == (429, "overloaded")


def test_a_job_that_fails_costs_the_rest_of_its_group_nothing(held, project):
    writer, _, release = held
    items = submit.read_items([Agents().event("run.started")])
    good = writer.submit(project.pk, lambda project_state: submit.take(project_state, items, SENDER, 1), items)
    bad = writer.submit(project.pk, lambda project_state: 1 / 0, [])
    release()

    assert good.result(60).accepted == EventRow.objects.count() == 1
    assert isinstance(bad.exception(60), ZeroDivisionError)


def test_a_token_over_its_rate_is_told_how_long_to_wait_and_others_are_not(api, settings):
    settings.TRANSOM_RATE_LIMIT = 1
    hasty, story = api(), Agents()
    assert hasty.post("events", [story.event("message.posted") for _ in range(500)]).json()["accepted"] == 500

    reply = hasty.post("events", story.event("message.posted"))

    assert (reply.status_code, reply.json()["code"]) == (429, "rate_limited")
    assert 400 < int(reply["Retry-After"]) < 500
    assert hasty.read(f"runs/{story.run}")["counts"]["events"] == 500
    assert api().post("events", story.event("message.posted")).status_code == 200


def test_a_large_request_is_committed_in_pieces_and_gets_one_receipt(api, monkeypatch):
    story, sizes, append = Agents(), [], log.append
    monkeypatch.setattr(
        log, "append", lambda project_id, events: sizes.append(len(events)) or append(project_id, events)
    )
    events = [story.event("message.posted", actor="coder") for _ in range(2_000)]
    events[5], events[1_500], events[1_999] = {"event": "packet.created"}, "junk", events[0]

    receipt = api().post("events", events).json()

    assert (receipt["accepted"], receipt["duplicates"]) == (1_997, 1)
    assert [each["index"] for each in receipt["refused"]] == [5, 1_500]
    assert (sum(sizes), max(sizes)) == (1_997, 600)


def test_when_a_piece_fails_those_after_it_are_not_stored(held, project):
    writer, _, release = held
    story, pieces = Agents(), []
    items = submit.read_items([story.event("message.posted", actor="coder") for _ in range(2_000)])

    def work(project_state, piece):
        pieces.append(piece)
        return submit.take(project_state, piece, SENDER, 1 // (2 - len(pieces)))

    whole = writer.submit_in_pieces(project.pk, work, items, submit.Receipt.joined)
    release()

    assert isinstance(whole.exception(60), ZeroDivisionError)
    writer.submit(project.pk, lambda project_state: None, []).result(60)
    assert (len(pieces), EventRow.objects.count()) == (2, 600)


@pytest.mark.parametrize("together", [True, False])
def test_large_values_are_checked_before_the_lock_is_taken(api, monkeypatch, together):
    locked, under_lock, transact = [], [], writing._transact

    def noting(function):
        return lambda *given: under_lock.append(bool(locked)) or function(*given)

    def locking(*given):
        locked.append(True)
        return [transact(*given), locked.clear()][0]

    monkeypatch.setattr(writing, "_transact", locking)
    for name in ("mismatch", "checksum"):
        monkeypatch.setattr(checks, name, noting(getattr(checks, name)))
    rows, schema = [{"sku": n} for n in range(2_000)], {"items": {"required": ["price"]}}
    api("admin").put_contract("orders", route={"source": "planner", "target": "*"}, payloadSchema=schema)
    story = Agents(None if together else api())
    packet = story.hand_off(payload=rows, checksum=checksum(rows), outputSchema=schema)
    story.acknowledge(packet, checksum=checksum([]))
    story.end(packet, output=rows)
    story.api = api()
    story.api.post("events", story.events)

    assert story.findings(packet) == {"contract_breach", "checksum_mismatch", "verification_failed"}
    assert set(under_lock) == {False}
