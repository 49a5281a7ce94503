import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from handoffs.problems.reviewing import catch_up
from tests.runs.stories import deliver, refund
from tests.runs.test_run_page import words
from tests.support.agents import Agents


@pytest.fixture
def listed(signed_in, clock):
    client = signed_in("viewer")
    return lambda **query: client.get("/p/support/", query)


@pytest.fixture
def two_runs(api, clock):
    refund(Agents(api(), "bad"))
    good = Agents(api(), "good-1")
    good.send("run.started", name="Отчёт", tags=["refunds-eu", "100%"])
    good.send("agent.joined", None, "bystander")
    good.work(good.hand_off("editor", "typesetter", objective="Set the annual report"))
    good.send("run.finished")
    clock.advance(1)


def runs(reply):
    return re.findall(r'data-run="(.*?)"', reply.text)


@pytest.mark.database
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "good-1 bad"),
        ({"q": "refund REQUEST"}, "bad"),
        ({"q": "отчёт"}, "good-1"),
        ({"q": "good-"}, "good-1"),
        ({"q": "policy-scout"}, "bad"),
        ({"q": "bystander"}, "good-1"),
        ({"q": "annual"}, "good-1"),
        ({"q": "refunds"}, "good-1 bad"),
        ({"q": "%"}, "good-1"),
        ({"q": "(é\0"}, ""),
        ({"tag": "refunds"}, "bad"),
        ({"tag": "100%"}, "good-1"),
        ({"show": "problems"}, "bad"),
        ({"show": "waiting"}, "bad"),
        ({"show": "finished"}, "good-1"),
        ({"show": "nonsense", "before": "-"}, "good-1 bad"),
    ],
)
def test_runs_are_found_by_what_people_remember(two_runs, listed, query, expected):
    assert runs(listed(**query)) == expected.split()


def test_a_search_finds_reviewed_runs_and_those_that_wait_for_it(api, listed, project):
    for run in ("old", "middle", "new"):
        catch_up(project.pk)
        Agents(api(), run).hand_off(objective="Set the annual report")

    assert runs(listed(q="annual")) == runs(listed(q="annual", all=1)) == ["new", "middle", "old"]
    assert runs(listed(q="old-p1")) == runs(listed(q="old")) == ["old"]


def test_a_search_says_which_words_were_too_many(agents, listed):
    agents.hand_off(objective="a b c d e f g h")

    assert runs(listed(q="a " * 8 + "absent")) == []
    assert re.search("Too many words, so “ ?absent ?” was left out", words(listed(q="a b c d e f g h absent")))
    assert "Too many words" not in words(listed(q="a b c d e f g h"))


def test_a_failure_that_a_retry_mended_is_no_longer_a_problem(agents, listed):
    first = agents.hand_off()
    agents.work(first, "failed")
    assert "1 failed" in words(listed())

    agents.work(agents.hand_off(meta={"retryOf": first}))

    assert "1 recovered" in words(listed()) and "1 failed" not in words(listed())
    assert runs(listed(show="problems")) == []


def test_questions_and_open_problems_are_above_the_list(two_runs, listed):
    text = words(listed())

    assert "1 waiting for a person Refund 900 EUR?" in text
    assert "1 open problem Verification failed at output.days" in text
    assert "1 needs approval 1 rejected 1 failed 1 unacknowledged" in text
    assert "Broken by policy-scout" in text


def test_a_run_that_recovered_needs_no_attention(agents, listed):
    first = agents.hand_off()
    agents.work(first, "failed")
    agents.work(agents.hand_off(meta={"retryOf": first}))

    assert "Nothing needs attention" in words(listed())


def test_a_contradiction_counts_as_a_problem_and_agreement_does_not(api, listed):
    for run, answers in {"agreed": (30, 30), "disputed": (30, 14)}.items():
        agents = Agents(api(), run)
        parent = agents.hand_off("planner", "lead")
        for days in answers:
            agents.work(agents.hand_off("lead", "scout", parentPacketId=parent), claims={"days": days})
        agents.work(parent)

    page = listed(show="problems")

    assert runs(page) == ["disputed"]
    assert "1 failed" in words(page) and "without settling days" in words(page)


def test_refused_events_are_listed_with_their_reason(agents, listed):
    message = agents.refusal("packet.created", "p1", "planner")["message"]

    assert message in words(listed())


def test_the_list_pages_to_its_end_at_a_fixed_cost(api, listed):
    def cost():
        listed()
        with CaptureQueriesContext(connection) as queries:
            listed()
        return len(queries)

    sender = api()
    Agents(sender, "first").say("a", "hello")
    before, many = cost() + 1, Agents()  # A second page needs a count.
    for number in range(60):
        many.run = f"run {number}"
        many.say("a", "hello")
    deliver(sender, many)

    first = listed()
    second = listed(before=first.context["older"].removeprefix("?before="))

    assert runs(first) + runs(second) == [*(f"run {number}" for number in reversed(range(60))), "first"]
    assert cost() == before
