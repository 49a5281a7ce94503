import pytest

from dashboard.postmortems.run_diff import Comparison, Difference
from handoffs.queries.snapshots import snapshot
from tests.postmortems.stories import refund
from tests.support.agents import Agents


@pytest.fixture
def bad(api):
    return Agents(api())


@pytest.fixture
def good(api):
    return Agents(api())


@pytest.fixture
def compare(project, bad, good):
    return lambda: Comparison(snapshot(project, bad.run), snapshot(project, good.run))


def test_runs_part_at_the_handoff_that_went_differently(bad, good, compare):
    _, scout, _ = refund(bad, rule="UK")
    refund(good, days=30)

    comparison = compare()
    (contrast,) = comparison.contrasts([comparison.parting()])

    assert comparison.parting().ours.id == scout
    assert contrast.passed == [Difference("payload.rule", '"UK"', '"EU"')]
    assert contrast.returned == [Difference("output.days", '"about a month"', "30")]
    assert Difference("verdict", "FAIL", "PASS") in contrast.outcome


def test_runs_that_went_alike_part_where_they_carry_something_different(bad, good, compare):
    _, scout, _ = refund(bad, days=14)
    refund(good, days=30)

    assert (compare().parting().ours.id, compare().parting().differs) == (scout, False)


def test_the_order_of_parallel_work_is_no_difference(bad, good, compare):
    for agents, jobs in ((bad, "xyz"), (good, "zxy")):
        for job in jobs:
            agents.work(agents.hand_off(objective=f"Count {job}", payload=job))

    assert compare().parting() is None


def test_a_skipped_handoff_is_shown_where_it_should_have_been(bad, good, compare):
    for agents, targets in ((bad, ["coder", "shipper"]), (good, ["coder", "tester", "shipper"])):
        for target in targets:
            agents.work(agents.hand_off(target=target))

    comparison = compare()

    assert [pair.either.target for pair in comparison.pairs] == ["coder", "tester", "shipper"]
    assert (comparison.parting().ours, comparison.parting().theirs.target) == (None, "tester")


def test_a_parent_gives_way_to_the_child_that_made_it_fail(bad, good, compare):
    for agents, status in ((bad, "failed"), (good, "completed")):
        parent = agents.hand_off(target="lead")
        agents.work(agents.hand_off("lead", "scout", parentPacketId=parent), status)
        agents.work(parent, status)

    assert compare().parting().ours.target == "scout"


def test_a_failure_that_the_good_run_recovered_from_is_not_where_they_part(bad, good, compare):
    stumble = good.hand_off()
    good.work(stumble, "failed")
    good.work(good.hand_off(meta={"retryOf": stumble}))
    good.work(good.hand_off(target="tester"))
    bad.work(bad.hand_off())
    bad.work(bad.hand_off(target="tester"), "failed")

    assert compare().parting().either.target == "tester"


def test_long_texts_are_shown_where_they_differ(bad, good, compare):
    bad.hand_off(payload="x" * 100_000 + "ours")
    good.hand_off(payload="x" * 100_000 + "theirs")

    (contrast,) = compare().contrasts(compare().pairs)

    assert contrast.passed == [Difference("payload", f'"…{"x" * 60}ours"', f'"…{"x" * 60}theirs"')]


def test_the_page_offers_a_good_run_with_the_same_routes_first(api, bad, good, signed_in):
    refund(good, days=30)
    refund(Agents(api(), "also-bad"))
    Agents(api(), "unrelated").hand_off("a", "b")
    refund(bad)
    viewer, path = signed_in("viewer"), f"/p/support/runs/{bad.run}/compare/"

    offers = [each["run"].id for each in viewer.get(path).context["offers"]]

    assert offers == [good.run, "also-bad", "unrelated"]
    assert "output.days" in viewer.get(path, {"with": good.run, "row": "nonsense", "page": "99"}).text


@pytest.mark.parametrize(
    "field",
    [
        {"expectedOutput": "A table"},
        {"acceptanceCriteria": ["Short"]},
        {"scope": {"files": "a"}},
        {"rationale": "Asked"},
        {"stopConditions": ["Done"]},
        {"ourOwn": 1},
    ],
)
def test_every_term_of_a_handoff_is_compared(bad, good, compare, field):
    bad.hand_off(taskId="one", **field)
    good.hand_off(taskId="other")

    (contrast,) = compare().contrasts([compare().parting()])

    assert [each.path for each in contrast.passed] == list(field)


def test_swapping_two_runs_changes_only_the_columns(project, bad, good, compare):
    for agents, failing, targets in ((bad, "x", "xy"), (good, "y", "yx")):
        for target in targets:
            agents.work(agents.hand_off(target=target), "failed" if target == failing else "completed")

    one_way, other_way = compare(), Comparison(snapshot(project, good.run), snapshot(project, bad.run))

    assert [(pair.ours, pair.theirs) for pair in one_way.pairs] == [
        (pair.theirs, pair.ours) for pair in other_way.pairs
    ]
    assert one_way.parting().ours.id == other_way.parting().theirs.id


def test_two_runs_of_one_name_are_told_apart(bad, good, signed_in):
    refund(bad)
    refund(good, days=30)

    page = signed_in().get(f"/p/support/runs/{bad.run}/compare/", {"with": good.run}).text

    assert f"Refund request ({bad.run})" in page and f"Refund request ({good.run})" in page
