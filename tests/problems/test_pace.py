"""Reviews give way to events that are pouring in."""

from collections import defaultdict
from types import SimpleNamespace

import pytest

from handoffs.models import Project
from handoffs.problems import pace, reviewing
from handoffs.problems.models import PendingRun
from handoffs.problems.pace import Bursts, Outcome, Pace
from handoffs.store.writer import Totals, writer
from tests.support.agents import Agents


@pytest.mark.parametrize(
    ("outcome", "storing", "rest"),
    [
        (Outcome(more=False, waited=0), 0, 2),
        (Outcome(more=True, waited=0), 0.125, 0),
        (Outcome(more=False, waited=0), 0.25, 20),
        (Outcome(more=False, waited=0.25), 0, 20),
        (Outcome(more=True, waited=0), 0.25, 4.5),
    ],
)
def test_the_rest_after_half_a_second_of_reviewing(monkeypatch, outcome, storing, rest):
    now, reviews = [0], []
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(writer, "totals", Totals())

    def review():
        reviews.append(now[0])
        now[0] += 0.5 + outcome.waited
        writer.totals.storing_seconds += storing
        return outcome

    project = Pace()
    assert project.take_turn(review) == (rest == 0)
    ended = now[0]
    while len(reviews) < 2:
        project.take_turn(review)
        now[0] += 0.25

    assert reviews[1] - ended == rest


@pytest.mark.parametrize(
    ("storing", "put_off"),
    [("..##..", "..##.."), ("#" * 14, "#" * 9 + "." * 5), ("#" * 11 + ".##", "#" * 9 + "...##")],
)
def test_only_the_first_seconds_of_a_burst_are_waited_out(monkeypatch, storing, put_off):
    now, bursts, seen = [0], Bursts(), ""
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(writer, "totals", Totals())

    for second in storing:
        now[0] += 1
        writer.totals.storing_seconds += 0.75 if second == "#" else 0.125
        seen += "#" if bursts.may_end_soon() else "."

    assert seen == put_off


def test_a_project_with_few_runs_waiting_is_reviewed_during_a_burst(api, project, monkeypatch):
    monkeypatch.setattr(reviewing, "_bursts", SimpleNamespace(may_end_soon=lambda: True))
    monkeypatch.setattr(reviewing, "_paces", defaultdict(Pace))
    other = Project.objects.create(name="quiet")
    api().post("events", [Agents().event("run.started") for _ in range(30)])
    api(project=other).post("events", [Agents().event("run.started")])

    reviewing.review_runs(1)

    assert list(PendingRun.objects.values_list("project_id", flat=True)) == [project.pk] * 30
