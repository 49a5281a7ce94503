"""Large events and records are stored in pieces, which they share."""

import json
import random
from collections import Counter

import pytest
from django.apps import apps
from django.db import transaction

from handoffs.actions.deletion import delete_runs
from handoffs.actions.rebuild import rebuild
from handoffs.formats import otlp
from handoffs.formats.records import Record
from handoffs.ingest.traces import reinfer
from handoffs.models import EventRow, PieceRow, Project, RecordRow, Row
from handoffs.problems.reviewing import catch_up
from handoffs.protocol.json_values import dump
from handoffs.store import bodies, log, splitting
from handoffs.store.records import StoredRecords, find_record
from rooms.excerpts import excerpts
from tests.formats.otlp.test_endpoint import everything, send
from tests.operations.test_deleting import DAY, leftovers, retain
from tests.support import long_talk
from tests.support.agents import Agents


def stored_bytes():
    tables = (each for each in apps.get_models() if issubclass(each, Row))
    values = (value for table in tables for row in table.objects.values_list() for value in row)
    return sum(len(value) if isinstance(value, str | bytes) else 8 for value in values)


def assert_counted():
    """Every piece is used, exactly as often as it says."""
    named = Counter()
    for table in (EventRow, RecordRow):
        named.update(table.objects.filter(body__startswith="@").values_list("project_id", "body"))
    for project_id, piece in PieceRow.objects.filter(key__startswith=splitting.LIST).values_list("project_id", "body"):
        named.update((project_id, key) for key in splitting.keys_in(piece))
    assert {(row.project_id, row.key): row.uses for row in PieceRow.objects.all()} == named


def text_of_pieces():
    pieces = PieceRow.objects.filter(key__startswith=splitting.TEXT).values_list("body", flat=True)
    return b"".join(splitting.decompress(list(pieces))).decode()


@pytest.mark.parametrize(("spans_a_request", "one_trace"), [(1, False), (8, True)])
def test_spans_that_repeat_a_history_are_stored_small_and_read_whole(api, project, spans_a_request, one_trace):
    client, requests = api(), long_talk.span_requests("talk", 60, spans_a_request, one_trace)

    send(client, requests[:-2])
    before = stored_bytes()
    send(client, requests[-2:])

    assert stored_bytes() - before < sum(map(len, requests[-2:])) / 7
    for record in (each for body in requests for each in otlp.from_protobuf(body).records):
        assert find_record(project.pk, record.key).body == json.loads(dump(record.body))
    assert_counted()


def test_payloads_and_calls_are_stored_small_and_read_whole(api):
    client, events = api(), long_talk.events("talk", 100)

    assert client.post("events", events).json()["accepted"] == len(events)

    assert stored_bytes() < len(json.dumps(events)) / 10
    for sent, read in zip(events, client.items("runs/talk/events"), strict=True):
        assert sent["details"].items() <= read["details"].items()
    assert client.items("packets/talk-p100/calls")[0]["input"] == events[-2]["details"]["input"]
    assert client.post("events", events[-4:]).json()["duplicates"] == 4
    assert_counted()


def test_rebuilding_and_inferring_again_change_nothing(api, project):
    client = api()
    send(client, long_talk.span_requests("spans", 12, 3, one_trace=True))
    client.post("events", long_talk.events("events", 12))
    before = everything(client), text_of_pieces()

    rebuild(project.pk)
    reinfer(project.pk)

    assert (everything(client), text_of_pieces()) == before
    assert_counted()


def test_a_deleted_run_leaves_only_what_another_run_sent_too(api, project, clock):
    client, shared = api(), long_talk.prose(60_000, "shared")
    other = Agents(api(project=Project.objects.create(name="billing")))
    theirs = other.hand_off(payload={"text": shared})
    packets = {run: Agents(client, run).hand_off(payload={"text": f"{shared} only-{run} {shared}"}) for run in "ab"}
    send(client, long_talk.span_requests("spans", 12))
    assert "only-a" in text_of_pieces()

    with transaction.atomic():
        delete_runs(project.pk, ["a"])

    assert "only-a" not in text_of_pieces()
    assert client.read(f"packets/{packets['b']}")["payload"] == {"text": f"{shared} only-b {shared}"}
    assert_counted()
    clock.advance(seconds=DAY)
    clock.advance(seconds=2 * DAY)
    catch_up(project.pk)
    retain(project, 1, clock)
    assert leftovers(project) <= {"RouteTraffic"}
    assert other.packet(theirs)["payload"] == {"text": shared}


def test_what_is_redacted_reaches_no_piece(agents, settings):
    settings.TRANSOM_REDACT_KEYS = ["password"]

    packet = agents.hand_off(payload={"password": "hunter2", "text": long_talk.prose(20_000, 1)})

    assert agents.packet(packet)["payload"]["password"] != "hunter2"
    assert '"password"' in text_of_pieces()
    assert "hunter2" not in text_of_pieces()


def test_any_bodies_come_back_whatever_is_added_and_deleted(project):
    chance, kept = random.Random(20), {}
    parts = [long_talk.prose(size, size) for size in (10, 3_000, 8_170, 40_000, 600_000)]
    parts += ["a" * 300_000, "NUL \0, half \ud83d and 🎉" * 500, "@l" + "0" * 40]
    for turn in range(25):
        new = {f"{turn}/{n}": {"text": "".join(chance.choices(parts, k=chance.randint(1, 3)))} for n in range(3)}
        StoredRecords(project.pk).add([Record("test", key, body) for key, body in new.items()], 0)
        kept |= new
        gone = chance.sample(sorted(kept), chance.randint(0, 3))
        StoredRecords(project.pk).discard(gone)
        kept = {key: body for key, body in kept.items() if key not in gone}
        assert_counted()
    assert {each.key: each.body for each in StoredRecords(project.pk).find("key", kept)} == kept

    StoredRecords(project.pk).discard(kept)
    assert not PieceRow.objects.exists()


def test_a_large_body_that_was_stored_whole_is_read_and_deleted(project):
    body = {"text": long_talk.prose(20_000, 1)}
    RecordRow.objects.create(project=project, key="old", received=0, body=dump(body))

    assert find_record(project.pk, "old").body == body
    StoredRecords(project.pk).discard(["old"])
    assert leftovers(project) == set()


def test_the_beginning_of_a_large_event_is_read_without_the_rest(agents):
    text = long_talk.prose(400_000, 1) + "the very end"
    agents.say("coder", text)
    for row in PieceRow.objects.filter(key__startswith=splitting.TEXT):
        if b"very end" in splitting.decompress([row.body])[0]:
            row.delete()

    (excerpt,) = excerpts(EventRow.objects.all(), 1)

    assert not excerpt.whole
    assert excerpt.content["details"]["text"][:11_000] == text[:11_000]
    with pytest.raises(bodies.MissingPiece):
        log.read(EventRow.objects.all())


def test_a_row_that_is_deleted_while_it_is_read_is_left_out(agents, project):
    for seed in range(2):
        agents.say("coder", long_talk.prose(20_000, seed))

    def select():
        rows = list(EventRow.objects.values_list("seq", "project_id", "body"))
        log.delete(project.pk, "seq", [1])
        return rows

    assert [seq for seq, *_ in bodies.with_texts(select)] == [2]
