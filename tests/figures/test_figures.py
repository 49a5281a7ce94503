import re
from html import unescape

import pytest

from dashboard.figures import views
from handoffs.models import Project
from tests.postmortems.stories import refund
from tests.support.agents import START, Agents


@pytest.fixture(autouse=True)
def an_hour_later(clock):
    clock.moment += 3_600_000_000


def route(agents, query=""):
    (found,) = agents.api.items(f"routes{query}")
    return found


def test_a_route_has_its_counts_rates_and_latencies(agents):
    agents.work(agents.hand_off())
    failed = agents.hand_off()
    agents.seconds += 8
    agents.work(failed, "failed")
    agents.send("packet.rejected", agents.hand_off(meta={"retryOf": failed}), reason="Busy")
    agents.hand_off()
    agents.send("run.finished")

    found = route(agents)

    counts = [found[key] for key in ("sent", "acknowledged", "rejected", "unacknowledged", "completed", "failed")]
    assert counts == [4, 2, 1, 1, 1, 1]
    assert [found[f"{key}Rate"] for key in ("rejection", "silence", "failure", "retry")] == [0.25, 0.25, 0.5, 0.25]
    assert (found["ackP50Ms"], found["ackP95Ms"], found["completionP50Ms"]) == (1000, 9000, 2000)


def test_a_figure_with_nothing_to_count_is_no_data(agents, signed_in):
    agents.hand_off()

    figures = agents.api.read("figures")
    page = signed_in("viewer").get("/p/support/routes/").text

    unknown = ("ackP50Ms", "failureRate", "evidenceKept", "contradictionRate", "settledRate", "costPerSuccessfulRun")
    assert {figures[key] for key in unknown} == {None}
    assert figures["rejectionRate"] == 0
    assert re.search(r"Evidence kept</h3>\s*<p[^>]*>\s*<span[^>]*>no data", page)


def test_flaky_routes_come_before_those_that_always_fail(agents):
    for target, outcomes in {"steady": "cccc", "hopeless": "ffff", "moody": "cfcf"}.items():
        for outcome in outcomes:
            agents.work(agents.hand_off(target=target), {"c": "completed", "f": "failed"}[outcome])

    first = agents.api.read("routes?limit=2")
    routes = first["items"] + agents.api.read(f"routes?limit=2&cursor={first['next']}")["items"]

    assert [(each["target"], each["flaky"]) for each in routes] == [
        ("moody", True),
        ("hopeless", False),
        ("steady", False),
    ]


def test_since_goes_by_when_each_packet_was_sent(agents):
    agents.hand_off()
    agents.seconds += 600
    agents.hand_off()

    assert route(agents, f"?since={START + 300}")["sent"] == 1
    assert route(agents, "?since=2020-01-01")["sent"] == 2
    assert agents.api.items("routes?since=2100-01-01T00:00:00Z") == []
    for nonsense in ("yesterday", "nan", "1e999"):
        reply = agents.api.get(f"routes?since={nonsense}")
        assert (reply.status_code, "since must be" in reply.json()["message"]) == (422, True)


def test_figures_follow_later_events_and_stay_in_their_project(agents, api):
    packet = agents.hand_off()
    assert route(agents)["completed"] == 0

    agents.work(packet)

    assert route(agents)["completed"] == 1
    assert api(project=Project.objects.create(name="other")).items("routes") == []


def fan_out(agents, claims, **merged):
    parent = agents.hand_off("planner", "lead")
    children = [agents.hand_off("lead", "scout", parentPacketId=parent) for _ in claims]
    for number, (child, claim) in enumerate(zip(children, claims, strict=True)):
        agents.work(child, claims={"days": claim}, evidence=[{"uri": f"doc:{number}", "quote": "As found"}])
    if merged.pop("discard_last", False):
        merged["discarded"] = children[-1:]
    agents.work(parent, **merged)


def test_merges_are_measured_by_the_evidence_they_keep_and_the_disputes_they_settle(agents):
    fan_out(agents, [30, 30], evidence=[{"uri": "doc:0"}, {"uri": "doc:1"}])
    fan_out(agents, [30, 14], evidence=[{"uri": "doc:0"}])
    fan_out(agents, [30, 14], resolved=["days"])
    fan_out(agents, [30, 14], discard_last=True, evidence=[{"uri": "doc:0"}])

    figures = agents.api.read("figures")

    assert (figures["evidenceKept"], figures["contradictionRate"], figures["settledRate"]) == (4 / 7, 3 / 4, 2 / 3)


def test_completeness_and_escalations(agents, api):
    asked = agents.hand_off()
    agents.hand_off(objective="look into this")
    api("approver").decide(agents.escalate(asked), "reject", note="Too much")
    agents.escalate()

    figures = agents.api.read("figures")

    assert (figures["completeness"], figures["escalationRate"]) == (0.5, 0.5)
    assert {key: count for key, count in figures["escalations"].items() if count} == {"reject": 1, "open": 1}


def test_runs_give_their_cost_and_their_commonest_first_breaks(api):
    sender = api()
    for days in (30, "long", "longer"):
        refund(Agents(sender), days)
    silent = Agents(sender)
    silent.work(silent.hand_off())

    figures = sender.read("figures")

    assert (figures["successRate"], figures["tokensPerSuccessfulRun"]) == (0.5, 2000)
    assert figures["costPerSuccessfulRun"] == pytest.approx(0.2)
    assert figures["commonestBreaks"] == [
        {"source": "lead", "target": "scout", "code": "verification_failed", "runs": 2}
    ]


def test_every_figure_leads_to_what_is_behind_it(agents, signed_in):
    _, scout, writer = refund(agents)
    fan_out(agents, [1, 2])
    agents.escalate(agents.hand_off("a/b <i>", "c&d"))
    viewer = signed_in("viewer")

    page = viewer.get("/p/support/routes/").text
    links = {unescape(each) for each in re.findall(r'href="(/p/support/routes/[^"]*)"', page)}
    pages = {link: viewer.get(link) for link in links}

    assert "<i>" not in page
    assert {reply.status_code for reply in pages.values()} == {200}
    failures = pages["/p/support/routes/behind/?period=month&of=bad_work"].text
    assert scout in failures
    assert writer not in failures


def test_a_list_says_when_it_holds_only_the_latest(api, signed_in, monkeypatch):
    monkeypatch.setattr(views, "MOST_LISTED", 1)
    for number, target in enumerate(("earlier", "later")):
        agents = Agents(api())
        agents.seconds = 100 * number
        agents.hand_off(target=target)
    viewer = signed_in()

    capped, whole = (viewer.get(f"/p/support/routes/behind/?of=sent{query}").text for query in ("", "&uncapped=1"))

    assert ("<bdi>earlier" in capped, "<bdi>later" in capped, "List them all" in capped) == (False, True, True)
    assert ("<bdi>earlier" in whole, "List them all" in whole) == (True, False)


@pytest.mark.database
@pytest.mark.parametrize("timestamp", ["0001-01-03T00:00:00Z", "1970-01-01T00:00:01Z", "9999-12-01T00:00:00Z"])
def test_a_wild_clock_does_not_break_the_charts(agents, signed_in, timestamp):
    agents.hand_off()
    agents.api.post("events", agents.event("packet.created", "wild", "a", target="b") | {"timestamp": timestamp})

    assert "<bdi>b</bdi>" in signed_in().get("/p/support/routes/?period=all").text
