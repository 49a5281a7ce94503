"""The pages of problems, the answers that a person gives there, and the runs list's filters."""

import re
from html import unescape

import pytest

from dashboard.accounts.models import AuditEntry
from handoffs.protocol.timestamps import SECOND, iso
from rooms.models import Runbook
from tests.problems.stories import USUAL, without
from tests.runs.test_run_page import words
from tests.runs.test_runs_list import runs
from tests.support.agents import START

ROUTE = {"source": "researcher", "target": "writer"}


@pytest.fixture
def approver(signed_in):
    return signed_in("approver")


def page_of(client, problem):
    return client.get(f"/p/support/problems/{problem['problemId']}/")


def hidden(reply, name):
    return unescape(re.search(rf'name="{name}"\s+value="(.*?)"', reply.text, re.DOTALL)[1])


def test_a_problem_shows_its_releases_a_bad_handoff_beside_a_good_one_and_what_people_wrote(taught, project, approver):
    taught.run(release="1.5.0", times=8)
    bad = taught.run(USUAL | {"order": {"id": 1, "total": "<b>12</b>"}}, "TypeError: no", "1.5.0", times=2)
    Runbook.objects.create(project=project, subject="agent", name="researcher", text="Ring the **data** team.")
    project.post_mortems.create(run_id=bad.run, started_by="ana")
    (problem,) = taught.problems()

    listed, page = words(approver.get("/p/support/problems/")), page_of(approver, problem)

    assert "order.total is text unusual payload researcher → writer" in listed and "in 1.5.0" in listed
    assert "0 of 40 in 1.4.0 2 of 10 in 1.5.0" in words(page)
    assert re.findall("<mark>(.*?)</mark>", unescape(page.text)) == ['"total": "<b>12</b>"', '"total": 12']
    assert "<b>12</b>" not in page.text
    assert "Ring the data team" in words(page) and f"Of the run {bad.run}" in words(page)
    ticket = page.context["ticket"]
    assert "- 2 of 10 in `1.5.0`" in ticket and '"total": 12' in ticket and "> Ring the **data** team." in ticket


def test_a_field_in_a_list_is_marked_where_it_differs(team, approver):
    team.run({"lines": [{"sku": "a"}]}, times=30)
    agents = team.run({"lines": [{"sku": "a"}, {"sku": 7}, {"sku": "c"}]})

    page = approver.get(f"/p/support/packets/{agents.last}/")

    assert re.findall("<mark>(.*?)</mark>", unescape(page.text)) == ['"sku": 7']


def test_this_is_normal_makes_the_field_optional_and_resolves_its_problem(taught, approver):
    agents = taught.run(without("sources"))
    page = approver.get(f"/p/support/packets/{agents.last}/")

    approver.post("/p/support/usual/normal/", {name: hidden(page, name) for name in ("source", "target", "path")})

    assert taught.findings(without("sources")) == []
    assert len(taught.findings(without("topic"))) == 1
    assert {each["path"]: each["state"] for each in taught.problems()}["payload.sources"] == "resolved"
    assert AuditEntry.objects.get(action="accepted as normal").subject == "sources"
    assert "This is normal" not in approver.get(f"/p/support/packets/{agents.last}/").text


def test_make_it_a_contract_drafts_one_that_catches_that_packet_and_no_other(taught, signed_in):
    taught.run(USUAL | {"order": {"id": 1}})
    admin = signed_in()
    text = hidden(page_of(admin, taught.problems()[0]), "text")

    trial = admin.post("/p/support/contract-draft/", {"text": text}).context["trial"]

    assert (trial.tried, [catch.reasons[0].split(" (")[0] for catch in trial.catches]) == (
        41,
        ["payload.order.total is missing"],
    )


def test_a_routes_page_shows_what_is_usual_and_can_forget_it(taught, approver):
    text = words(approver.get("/p/support/routes/", ROUTE | {"period": "all"}))
    assert "learned from 40 payloads" in text and "order.total a number" in text and "takes 30 s is unusually" in text

    approver.post("/p/support/usual/restart/", ROUTE)

    assert taught.findings(without("topic")) == []


def test_an_admin_switches_learning_off_and_on(taught, signed_in):
    admin = signed_in()

    assert "Learning is off" in words(admin.post("/p/support/usual/learning/", {"learning": "off"}, follow=True))
    assert taught.findings(without("topic")) == []
    admin.post("/p/support/usual/learning/", {"learning": "on"})
    assert len(taught.findings(without("topic"))) == 1


def test_a_route_that_got_worse_is_not_called_flaky_until_it_is_mended(team, approver, clock):
    def route():
        (found,) = team.api.items("routes")
        return found["flaky"], found["worseSince"]

    clock.advance(10_000)
    team.run(times=100)
    began = START + team.seconds + 12
    team.send(*(team.report(error=None if n % 4 else "No") for n in range(60)))

    assert route() == (False, iso(began * SECOND))
    assert "worse since" in words(approver.get("/p/support/routes/?period=all"))
    team.run(times=100)
    assert route()[1] is None


def test_the_runs_list_filters_exactly_and_gives_a_total(team, approver, clock):
    clock.advance(10_000)
    broke = team.run(error="LookupError: no order 1", target="worker-1", release="2.0")
    since = iso((START + team.seconds + 10) * SECOND)
    other = team.run(error="LookupError: no order 2", target="worker-12", release="2.0.1")
    team.run(target="worker-1", times=55)
    problem = next(each["problemId"] for each in team.problems() if each["target"] == "worker-12")

    def found(**query):
        page = approver.get("/p/support/", query)
        return runs(page) if page.context["total"] < 50 else page.context["total"]

    assert found() == 57
    assert found(brokenBy="worker-1") == found(release="2.0") == found(until=since) == [broke.run]
    assert found(problemId=problem) == found(q="2.0.1") == found(show="problems", since=since) == [other.run]
    assert found(within="hour") == found(brokenBy="worker") == []
    assert found(since="yesterday", within="ever") == 57
    assert "Broken by worker-1: LookupError: no order 1" in words(approver.get("/p/support/?release=2.0"))
    assert [each["runId"] for each in team.api.items(f"runs?broken_by=worker-1&until={since}")] == [broke.run]


def test_a_failed_run_is_never_under_an_all_clear(team, approver):
    team.run(error="No")
    for _ in range(7):
        agents = team.send(team.story())
        agents.send("packet.rejected", first := agents.hand_off(), reason="Not like this")
        agents.work(agents.hand_off(meta={"retryOf": first}))

    page = approver.get("/p/support/")
    assert "1 open problem" in words(page) and "Nothing needs attention" not in words(page)
    assert (page.text.count("state is-failed"), words(page).count("1 recovered")) == (1, 7)

    approver.post(f"/p/support/problems/{team.problems()[0]['problemId']}/state/", {"state": "ignored"})
    text = words(approver.get("/p/support/"))
    assert "No problem is open" in text and "Nothing needs attention" not in text


def test_a_run_with_warnings_says_so(taught, approver):
    agents = taught.run(without("topic"))

    text = words(approver.get(f"/p/support/runs/{agents.run}/"))

    assert "1 with warnings" in text and "No trouble found" not in text
    assert "1 with warnings" in words(approver.get("/p/support/"))
