"""One cause is one problem, and its count stays true whatever happens to its runs."""

import uuid

import pytest

from dashboard.accounts.models import AuditEntry
from dashboard.operations import metrics
from handoffs.actions.deletion import delete_runs
from handoffs.actions.rebuild import rebuild
from handoffs.ingest.exports import export_lines
from handoffs.models import Learning, Project, RouteRow
from handoffs.problems import problem_set, traffic
from handoffs.problems.causes import kind_of_error
from handoffs.problems.history import learn_from_history
from handoffs.problems.models import Occurrence, PendingRun, Problem, RouteTraffic, RunReview
from handoffs.queries.snapshots import snapshot
from tests.problems.stories import USUAL, Team, without


def counts(team, query=""):
    return sorted(each["count"] for each in team.problems(query))


def set_state(api, problem, state):
    return api.post(f"problems/{problem['problemId']}/state", {"state": state})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("LookupError: order 88001 not found", "LookupError: order df18206e-b7ef-41fd-9013-a0c2611f7d3e not found"),
        ("KeyError: 'sources'", 'KeyError: "the topic"'),
        ("No answer from https://a.example/x?y=1 in 2.5s", "No answer from http://10.0.0.1:80/ in 30s"),
        ("Cannot reach api.stripe.com:443", "Cannot reach [::1]:8080"),
        ("No such file: /tmp/a/b.txt", r"No such file: C:\Users\ana\b.txt"),
        ("Mail to ana@example.com bounced", "Mail to bo.b@example.org bounced"),
        ("Ids 1, 2, 3 are gone", "Ids call_Ab3xQ are gone"),
        ("Error code: 429 - {'error': 'a'}", "Error code: 500 - {'b': [1"),
        ("Traceback (most recent call last):\n  File x\nValueError: bad 1", "ValueError: bad 2\nMore lines"),
        ("The user's order 7 isn't paid", "The user's order -8.50 isn't paid"),
    ],
)
def test_values_in_a_message_do_not_split_a_problem(one, other):
    assert kind_of_error(one) == kind_of_error(other)


def test_different_errors_stay_apart():
    errors = ["KeyError: 'a'", "ValueError: 'a'", "S3Error: 'a'", "EC2Error: 'a'", "No order 1", "No customer 1"]

    assert len(set(map(kind_of_error, [*errors, "The user's order isn't paid", "The user's card isn't valid"]))) == 8


def test_one_cause_is_one_problem_and_lists_its_packets(team):
    team.run(times=3)
    for n in range(5):
        team.run(error=f"LookupError: order {n} not found", release="1.5.0", target=f"writer-{uuid.uuid4()}")

    (problem,) = team.problems()

    said = [problem[key] for key in ("title", "target", "count", "firstRelease", "message")]
    assert said[:4] == ["LookupError: order … not found", "writer-*", 5, "1.5.0"] and "order 4" in said[4]
    assert team.api.read(f"problems/{problem['problemId']}") == problem
    first = team.api.read(f"problems/{problem['problemId']}/packets?limit=3")
    rest = team.api.read(f"problems/{problem['problemId']}/packets?cursor={first['next']}")
    assert len({each["packetId"] for each in first["items"] + rest["items"]}) == 5


def test_errors_that_are_all_different_end_in_one_more_problem(team):
    team.send(*(team.report(error=f"I could not {a}{b}") for a in "ghijk" for b in "lmnop"))

    assert counts(team) == [1] * 10 + [15]


def test_what_is_tainted_or_recovered_makes_no_problem(team):
    agents = team.run(error="No")
    agents.work(agents.hand_off("writer", "critic", consumes=[agents.last]), "failed")
    mended = team.run(error="No")
    assert counts(team) == [2]

    mended.work(mended.hand_off("researcher", "writer", meta={"retryOf": mended.last}))

    assert counts(team) == [1]


def test_a_resolved_problem_returns_and_an_ignored_one_does_not(team, api, project):
    agents, approver = team.run(error="No order 1"), api("approver")
    (problem,) = team.problems()
    assert set_state(team.api, problem, "resolved").status_code == 403
    assert set_state(approver, problem, "watched").status_code == 422
    team.run(error="No order 2")
    assert set_state(approver, problem, "resolved").json()["state"] == "resolved"

    agents.say("writer", "Sorry")
    rebuild(project.pk)
    assert team.problems("state=open") == []
    team.run(error="No order 3")
    assert [(each["returned"], each["count"]) for each in team.problems("state=open")] == [(True, 3)]

    set_state(approver, problem, "ignored")
    team.run(error="No order 4")
    assert counts(team, "state=ignored") == [4]
    assert list(AuditEntry.objects.order_by("pk").values_list("who", "action")) == [
        ("approver (token)", "resolved problem"),
        ("approver (token)", "ignored problem"),
    ]


def test_deleting_runs_takes_them_out_of_their_problems(team, project):
    first, second = (team.run(error=f"No order {n}", release=f"1.{n}") for n in range(2))
    assert counts(team) == [2]
    unreviewed = team.run(error="No order 9")

    delete_runs(project.pk, [first.run, unreviewed.run])
    assert [(each["count"], each["firstRelease"]) for each in team.problems()] == [(1, "1.1")]

    delete_runs(project.pk, [second.run])
    assert not any(table.objects.exists() for table in (Problem, Occurrence, RunReview, PendingRun))
    assert RouteTraffic.objects.get().releases == "{}"


def test_an_export_carries_how_a_packet_was_judged(taught, api, clock, project):
    agents = taught.run(without("sources"), error="KeyError: 'sources'")
    running = agents.hand_off("researcher", "writer", payload=USUAL)
    agents.acknowledge(running)
    clock.advance(31)
    exported = "".join(export_lines(snapshot(project, agents.run))).encode()
    elsewhere = Team(api("admin", Project.objects.create(name="elsewhere")))

    assert elsewhere.api.post("imports", exported).status_code == 200

    agents.api = elsewhere.api
    assert (agents.first_break()["agent"], agents.findings(running)) == ("researcher", {"unusually_slow"})
    assert "payload.sources" in [each["path"] for each in elsewhere.problems()]
    assert not Problem.objects.filter(project__name="elsewhere", news_due__isnull=False).exists()


def test_a_field_that_is_merely_rare_stops_warning(taught):
    taught.send(*(taught.report(USUAL if n % 70 else without("topic")) for n in range(199)))
    assert counts(taught, "state=open") == [3]

    taught.run(times=2)

    (problem,) = taught.problems()
    assert problem["state"] == "resolved" and problem["reason"].startswith("It is merely rare: 3 of 201 handoffs")
    assert taught.findings(without("topic")) == []


@pytest.mark.parametrize(("times", "error"), [(5, None), (1, "KeyError: 'topic'")])
def test_a_field_whose_absences_came_together_or_broke_something_goes_on_warning(taught, times, error):
    taught.run(without("topic"), error, times=times)
    taught.run(times=210)

    assert counts(taught, "state=open") == [times]
    assert len(taught.findings(without("topic"))) == 1


def test_a_field_that_one_long_run_happened_to_have_is_soon_optional(team):
    long = team.story()
    for _ in range(40):
        long.work(long.hand_off("researcher", "writer", payload=USUAL))
    team.send(long, team.report(without("topic")), team.report())

    assert [each["state"] for each in team.problems()] == ["resolved"]


def test_only_three_lone_warnings_open_until_one_is_confirmed(team):
    targets = ["ann", "bob", "cy", "di"]
    for target in targets:
        team.send(*(team.report(target=target) for _ in range(30)), team.report(without("topic"), target=target))
        team.problems()
    assert [each["target"] for each in team.problems("state=watched")] == ["di"]
    assert len(team.problems()) == 3

    team.run(without("topic"), error="KeyError: 'topic'", target="di")

    assert counts(team, "state=open") == [1, 1, 1, 2]


def test_an_upgrade_learns_from_what_is_stored_and_flags_none_of_it(team, project):
    Learning.objects.create(project=project, enabled=False)
    past = team.run(without("topic"))
    team.run(times=70)
    Learning.objects.update(enabled=True, unread=20_000)
    assert team.findings(without("sources"), error="No") != [] and not RouteRow.objects.exists()

    while learn_from_history(0):
        pass

    assert past.findings(past.last) == set() and team.findings(without("topic")) == []
    assert "All 72 earlier" in team.findings(without("sources"))[0]["message"]


def test_endless_names_fill_neither_tables_nor_metrics(team, monkeypatch):
    for module, limit in ((problem_set, "MOST_PROBLEMS"), (traffic, "MOST_ROUTES"), (metrics, "MOST_ROUTES")):
        monkeypatch.setattr(module, limit, 5 if module is metrics else 10)
    team.run(error="No", times=3)
    team.send(*(team.report(error="No", target=a + b) for a in "ghijk" for b in "lmnop"))

    team.problems()

    assert Problem.objects.count() <= 10 and RouteTraffic.objects.count() <= 10 and Occurrence.objects.count() <= 12
    exposed = metrics.exposition().decode()
    assert exposed.count("transom_route_handoffs_total{") == 5
    assert 'transom_route_breaks{project="support",source="researcher",target="writer"} 3.0' in exposed
