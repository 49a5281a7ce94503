"""Figures and searches from what is stored about runs, against a plain scan of the runs."""

import random
from array import array
from collections import Counter
from importlib import import_module
from itertools import pairwise
from math import ceil, log

import pytest
from django.db import connection, transaction
from django.http import QueryDict
from django.test.utils import CaptureQueriesContext

from dashboard.figures.scope import figures_of
from dashboard.runs.filters import Filters
from handoffs.actions.deletion import delete_runs
from handoffs.actions.rebuild import rebuild
from handoffs.indexes import blocks, indexing, search
from handoffs.ingest.traces import reinfer, take_spans
from handoffs.models import BlockRow, PacketRow, PresenceRow, RunRow, SamplesRow, WordsRow
from handoffs.problems.models import PendingRun
from handoffs.problems.reviewing import catch_up
from handoffs.protocol.timestamps import SECOND
from handoffs.protocol.usage import Usage, total
from handoffs.queries.figures.percentiles import nearest_rank
from handoffs.queries.figures.samples import samples_of
from handoffs.queries.figures.turning_points import _rise, turn_for_the_worse
from handoffs.queries.run_batches import stored_runs
from tests.formats.otlp.memory import spans
from tests.operations.test_deleting import DAY, leftovers, retain
from tests.support.agents import Agents
from tests.support.project_state import SENDER

WORDS = [
    "Refund",
    "ÜBERWEISUNG",
    "straße",
    "ΟΔΟΣ",
    "100%",
    "a_b",
    'say"hi"',
    "back\\slash",
    "請求書",
    "it's",
    "NEAR(x*)",
]
SOUGHT = [*WORDS, "efun", "überw", "οδοσ", "%", "_", "00%", "a%b", '"hi', "\\", "求", "RE", "coder", "run-1", "nowhere"]
SOUGHT += ["1.2", "nightly", "whisper", "refund ΟΔΟΣ", "run-3-p1", "fundref"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module, name, value in [
        (blocks, "BLOCK_SAMPLES", 4),
        (blocks, "_ROWS_AT_ONCE", 25),
        (indexing, "_STEP_ROWS", 30),
        (search, "_PART_CHARACTERS", 60),
        (search, "_FEW", 6),
    ]:
        monkeypatch.setattr(module, name, value)


def settle(project):
    catch_up(project.pk, 60)
    while blocks.count_blocks(0):
        pass


def scanned(project):
    run_ids = list(RunRow.objects.filter(project=project).values_list("run_id", flat=True))
    samples = (each for run in stored_runs(project.pk, run_ids) for each in samples_of(run))
    return sorted(samples, key=lambda each: (each.at, each.run_id))


def assert_figures(aggregate, samples, of_one_route):
    sums = Counter()
    for each in samples:
        sums.update(dict(each.marks))
    assert {name: amount for name, amount in aggregate.sums.items() if amount} == pytest.approx(sums)
    assert aggregate.usage == (total(each.usage for each in samples) or Usage())
    assert aggregate.period == ((samples[0].at, samples[-1].at) if samples else None)
    for name in ("ack_ms", "completion_ms"):
        values = sorted(value for each in samples if (value := getattr(each, name)) is not None)
        for percent in (50, 95):
            assert getattr(aggregate, name)(percent) == (
                values[ceil(len(values) * percent / 100) - 1] if values else None
            )
    breaks = Counter((each.route, each.fault) for each in samples if each.fault)
    assert {(each.route, each.code): each.runs for each in aggregate.first_breaks()} == breaks
    if of_one_route:
        settled = [each for each in samples if each.amount("sound") or each.amount("broken")]
        outcomes = bytes(each.amount("broken") for each in settled)
        flips, turn = sum(one != other for one, other in pairwise(outcomes)), turn_for_the_worse(outcomes)
        assert aggregate.flakiness == (flips / (len(outcomes) - 1) if len(outcomes) > 1 else None)
        assert aggregate.worse_since == (None if turn is None else settled[turn].at)


def assert_as_scanned(project, chance):
    samples = scanned(project)
    moments = (
        [each.at + chance.choice([0, 0, 1, -SECOND // 2]) for each in chance.choices(samples, k=3)]
        if samples
        else [0] * 3
    )
    with figures_of(project) as figures:
        for since, until in [(None, None), (moments[0], None), sorted(moments[1:])]:
            within = [each for each in samples if (since or 0) <= each.at < (2**62 if until is None else until)]
            whole = figures.aggregate(since, until)
            assert_figures(whole, within, of_one_route=False)
            assert set(whole.by_route()) == {each.route for each in within if each.route and each.amount("sent")}
            for route, aggregate in whole.by_route().items():
                on_route = [each for each in within if each.route == route]
                assert_figures(aggregate, on_route, of_one_route=True)
                assert figures.aggregate(since, until, route).route_view() == aggregate.route_view()
            listed = [each for block in figures.latest(since, until, None, "broken") for each in block]
            assert [each for each in listed if each.amount("broken")] == [e for e in within[::-1] if e.amount("broken")]

    texts = {row.run_id: f"{row.run.release} ".upper() for row in RunRow.objects.filter(project=project)}
    for table, columns in [
        (RunRow, ["name", "run_id", "tags"]),
        (PacketRow, ["source", "target", "objective"]),
        (PresenceRow, ["agent"]),
    ]:
        for run_id, *values in table.objects.filter(project=project).values_list("run_id", *columns):
            texts[run_id] = texts.get(run_id, "") + " ".join(filter(None, ["-", *values, " "])).upper()
    runs = set(RunRow.objects.filter(project=project).values_list("run_id", flat=True))
    for sought in chance.sample(SOUGHT, 5):
        own = set(PacketRow.objects.filter(project=project, packet_id=sought).values_list("run_id", flat=True))
        expected = {run for run in runs if all(word.upper() in texts[run] for word in sought.split())} | own
        if sought != "οδοσ" or not PendingRun.objects.exists():
            assert found(project, sought) == expected, sought


def found(project, text):
    query = QueryDict(mutable=True)
    query["q"] = text
    return set(Filters.read(project, query).runs(0).values_list("run_id", flat=True))


def hand_off_some(agents, chance):
    """Returns the events, some of which can be sent late."""
    agents.events, agents.seconds = [], chance.choice([0, 0.5, 40]) + chance.randrange(60)
    for _ in range(chance.randint(1, 4)):
        source, target = chance.choice([("planner", "coder"), ("planner", "coder"), ("coder", "Prüfer")])
        packet = agents.hand_off(source, target, objective=" ".join(chance.sample(WORDS, 2)))
        agents.seconds += chance.randrange(4) / 2
        agents.work(
            packet,
            chance.choice(["completed", "completed", "failed"]),
            usage={"tokens": chance.randrange(99), "cost": chance.randrange(99) / 100},
        )
        if chance.random() < 0.2:
            agents.say("whisperer", "Psst")
    return agents.events


@pytest.mark.database
@pytest.mark.parametrize("seed", range(2))
def test_they_are_those_of_a_scan_whatever_happens(api, project, clock, seed):
    chance, client, late, teams = random.Random(seed), api(), [], []

    def send_new():
        events = []
        for _ in range(6):
            teams.append(Agents(run=f"run-{len(teams)}"))
            started = teams[-1].event(
                "run.started", release=f"1.{chance.randrange(3)}", tags=chance.sample(["nightly"], chance.randrange(2))
            )
            events += [started, *hand_off_some(teams[-1], chance)]
        events += hand_off_some(chance.choice(teams), chance)
        chance.shuffle(events)
        late.extend(events[:8])
        assert client.post("events", events[8:]).json()["refused"] == []

    def send_late():
        client.post("events", [late.pop() for _ in late[:6]])

    def escalate():
        asking = Agents(client)
        client_of_approver.decide(asking.escalate(asking.hand_off()), "reject")

    def delete():
        with transaction.atomic():
            delete_runs(project.pk, [each.run for each in chance.sample(teams, 3)])

    def send_spans():
        take_spans(project.pk, [traced.pop() for _ in traced[:12]], SENDER)

    def upgrade():
        for table in (SamplesRow, BlockRow, WordsRow):
            table.objects.all().delete()
        connection.cursor().execute(import_module("handoffs.problems.migrations.0003_index_runs").REVIEW_EVERY_RUN)

    clock.advance(seconds=3600)
    client_of_approver, traced = api("approver"), spans("langgraph")
    changes = [send_new, send_late, send_spans, delete] * 2 + [send_new, escalate, upgrade, send_spans]
    changes += [lambda: rebuild(project.pk), lambda: reinfer(project.pk), lambda: clock.advance(seconds=100)]
    chance.shuffle(changes)
    for change in [send_new, *changes]:
        change()
        assert_as_scanned(project, chance)
        if chance.random() < 0.8:
            chance.choice([settle, settle, lambda project: catch_up(project.pk)])(project)
            assert_as_scanned(project, chance)
    settle(project)
    assert BlockRow.objects.count() > 5

    clock.advance(seconds=DAY)
    clock.advance(seconds=2 * DAY)
    Agents(client, "recent").hand_off()
    retain(project, 1, clock)
    assert_as_scanned(project, chance)
    settle(project)
    assert_as_scanned(project, chance)
    assert BlockRow.objects.count() <= 2


def test_once_runs_are_reviewed_figures_read_neither_packets_nor_samples(api, project, clock):
    clock.advance(seconds=3600)
    client, agents = api(), Agents()
    for number in range(60):
        agents.work(agents.hand_off(), "failed" if number >= 40 else "completed")
    client.post("events", agents.events)
    direct = client.items("routes")
    settle(project)

    with CaptureQueriesContext(connection) as queries:
        assert client.items("routes") == direct

    assert direct[0]["worseSince"]
    assert not [each["sql"] for each in queries if "packet" in each["sql"] or "FROM samples" in each["sql"]]


def test_a_run_that_changes_during_its_review_is_reviewed_again(agents, project, monkeypatch):
    packet, index_runs = agents.hand_off(), indexing.index_runs

    def overtaken(*arguments):
        monkeypatch.setattr(indexing, "index_runs", index_runs)
        agents.work(packet)
        settle(project)
        return index_runs(*arguments)

    monkeypatch.setattr(indexing, "index_runs", overtaken)
    settle(project)

    assert agents.api.items("routes")[0]["completed"] == 1


def test_a_deleted_run_leaves_no_name_behind(api, project):
    for run in ("kept", "gone"):
        Agents(api(), run).hand_off(target=f"{run}-agent")
    settle(project)

    with transaction.atomic():
        delete_runs(project.pk, ["gone"])
    assert "gone" not in repr([list(table.objects.values()) for table in (SamplesRow, BlockRow, WordsRow)])
    with transaction.atomic():
        delete_runs(project.pk, ["kept"])
    assert leftovers(project).isdisjoint({"SamplesRow", "BlockRow", "WordsRow"})


def test_the_rows_of_a_large_deleted_run_count_for_nothing_and_go_with_the_next_review(api, project, clock):
    clock.advance(seconds=3600)
    client, agents = api(), Agents()
    for _ in range(40):
        agents.hand_off()
    client.post("events", agents.events)
    settle(project)

    with transaction.atomic():
        delete_runs(project.pk, [agents.run])

    assert SamplesRow.objects.exists()
    assert (client.items("routes"), found(project, "report")) == ([], set())
    settle(project)
    assert leftovers(project).isdisjoint({"SamplesRow", "BlockRow", "WordsRow"})


def test_search_has_its_index_and_works_without_it(agents, project):
    agents.hand_off(objective="Refund order 17")
    settle(project)
    assert found(project, "EFUN") == {agents.run}

    connection.cursor().execute(f"DROP {'TABLE' if connection.vendor == 'sqlite' else 'INDEX'} word_index")

    assert (found(project, "EFUN"), found(project, "refunds")) == ({agents.run}, set())


@pytest.mark.parametrize("few", [0, 2, 400])
def test_search_finds_the_same_however_many_runs_match_or_await_their_review(api, project, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    reviewed, fresh = {"a", "b", "c"}, {"d", "e"}
    for run in reviewed:
        Agents(api(), run).hand_off(objective="Refund order 17")
    renamed = Agents(api(), "renamed")
    renamed.send("run.started", name="Refunds")
    settle(project)
    assert found(project, "refund") == reviewed | {"renamed"}

    renamed.send("run.started", name="Returns")
    assert found(project, "refund") == reviewed
    for run in fresh:
        Agents(api(), run).hand_off(objective="Refund order 18")
    assert (found(project, "refund"), found(project, "returns")) == (reviewed | fresh, {"renamed"})


@pytest.mark.parametrize("word", ["gamma", "V9.1-", "ÉTÉ", '"rc"', "\\d+"])
def test_search_finds_a_release_before_its_review_as_after(api, project, word):
    Agents(api(), "one").send("run.started", name="job", release='v9.1-gamma été "rc" \\d+')
    other = Agents(api(), "two")
    other.send("run.started", name="job", release="v9x1-2")
    other.send("run.finished", summary=f'"release":"{word}')

    assert found(project, word) == {"one"}
    settle(project)
    assert found(project, word) == {"one"}


def test_percentiles_of_several_series_are_exact():
    chance = random.Random(1)
    for _ in range(150):
        spread, drift = chance.choice([1, 5, 10**6]), chance.choice([0, 10**6])
        series = [
            sorted(n * drift + chance.randrange(spread) for _ in range(chance.choice([0, 3, 400]))) for n in range(6)
        ]
        ordered, percent = sorted(value for each in series for value in each), chance.choice([1, 50, 95, 100])
        expected = ordered[ceil(len(ordered) * percent / 100) - 1] if ordered else None
        assert nearest_rank([memoryview(array("d", each)) for each in series], percent) == expected


def test_the_best_split_is_the_one_that_trying_every_split_finds():
    def fit(part):
        return sum(count * log(count / len(part)) for count in (part.count(0), part.count(1)) if count)

    chance, turns = random.Random(1), 0
    for _ in range(300):
        rates = chance.choices([0, 0.02, 0.1, 0.5, 1], k=chance.randint(1, 4))
        series = bytes(chance.random() < rate for rate in rates for _ in range(chance.choice([1, 20, 150])))
        fits = {
            at: fit(series[:at]) + fit(series[at:])
            for at in range(1, len(series))
            if series[at] and series[at:].count(1) * at >= 2 * series[:at].count(1) * (len(series) - at)
        }
        best = max(fits, key=fits.get, default=None)
        turns += (expected := best if best and fits[best] > 12 + fit(series) else None) is not None
        assert _rise(series) == expected
    assert turns > 30
