"""A problem is told once, however many runs have it."""

import pytest

from handoffs.actions.rebuild import rebuild
from handoffs.notifications import wording
from tests.problems.stories import Team, without


@pytest.fixture
def team(api, add_rule, after):
    add_rule("problem.new", "problem.returned", "problem.rising")
    return Team(api("admin"))


@pytest.fixture
def told(team, after, receiver):
    """The types of the messages since it was last called."""

    def types():
        team.problems()
        after(10)
        heard, receiver.heard[:] = list(receiver.heard), []
        types.messages = [each.json for each in heard]
        return [each["type"] for each in types.messages]

    return types


def set_state(team, state):
    team.api.post(f"problems/{team.problems()[0]['problemId']}/state", {"state": state})


def test_new_and_returned_are_told_once_and_ignored_never(team, told, project):
    team.run(error="LookupError: no order 1", release="1.5.0", times=3)
    assert told() == ["problem.new"]
    assert wording.text(told.messages[0]).splitlines() == [
        "New problem: researcher to writer. LookupError: no order …. Handoffs so far: 3, first in release 1.5.0.",
        f"https://transom.test/p/support/problems/{team.problems()[0]['problemId']}/",
    ]

    for state, expected in (("open", []), ("resolved", ["problem.returned"]), ("open", []), ("ignored", [])):
        set_state(team, state)
        rebuild(project.pk)
        assert told() == []
        team.run(error="LookupError: no order 2", times=2)
        assert told() == expected


def test_a_failure_that_a_retry_soon_mends_is_not_told(team, told):
    agents = team.run(error="No")
    team.problems()
    agents.work(agents.hand_off("researcher", "writer", meta={"retryOf": agents.last}))
    assert told() == []

    team.run(error="No")
    assert told() == ["problem.new"]


def test_a_warning_is_told_once_it_is_confirmed_and_fields_dropped_together_share_a_message(team, told):
    team.run(times=40)
    team.run(without("topic", "sources"))
    assert told() == []

    team.run(without("topic", "sources"), times=3)

    assert told() == ["digest"] and told.messages[0]["data"]["counts"] == {"problem.new": 2}


def test_rising_is_told_once(team, told):
    def send(runs, every):
        team.send(*(team.report(error=None if n % every else "No") for n in range(runs)))
        return told()

    assert [send(200, 20), send(100, 20), send(30, 1), send(30, 1)] == [["problem.new"], [], ["problem.rising"], []]


def test_a_message_that_could_not_be_sent_is_dropped_once_its_problem_is_resolved(team, told, receiver):
    receiver.replies.append((500, {}))
    team.run(error="No")
    assert told() == ["problem.new"]

    set_state(team, "resolved")

    assert told() == []
