"""Reviews give way to events that are pouring in."""

from types import SimpleNamespace

import pytest

from handoffs.problems import pace
from handoffs.problems.pace import Outcome, Pace
from handoffs.store.writer import Totals, writer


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
