from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooms.durations import roughly, stopwatch
from rooms.geometry.time_scale import fit_scale
from rooms.scene import Tone
from rooms.timeline import BAR_HEIGHT, MOST_BARS, MOST_LANES, timeline
from tests.rooms.scenes import SHAPES, problem, routes, scene_of

quick = settings(max_examples=150, derandomize=True, deadline=None)
seconds = st.one_of(st.floats(0, 100), st.floats(0, 1e9))


@quick
@given(st.lists(st.tuples(seconds, st.floats(0, 50)), max_size=20), seconds, seconds)
def test_a_scale_keeps_order_fills_the_width_and_can_be_reversed(spans, one, other):
    start, end = sorted((one, other))

    scale = fit_scale(start, end, [(at, at + length) for at, length in spans])

    xs = [scale.x(time) for time in sorted(at for at, _ in spans)]
    assert xs == sorted(xs)
    assert (scale.x(start), scale.x(end + 1)) == (0, 100)
    assert scale.x(scale.time(37.0)) == pytest.approx(37, abs=0.05)
    assert 1 <= len(scale.ticks()[1]) <= 14


@quick
@given(routes(), st.sets(st.sampled_from("0123")))
def test_every_handoff_has_a_bar_inside_its_targets_lane(traffic, opened):
    picture = timeline(scene_of(traffic), opened=opened)

    assert len(picture.bars) == len(traffic)
    for bar in picture.bars:
        (lane,) = [lane for lane in picture.lanes if lane.y <= bar.y and bar.y + BAR_HEIGHT <= lane.y + lane.height]
        assert lane.room == bar.handoff.target_room
        assert lane.agent in (None, bar.handoff.target)
        assert 0 <= bar.x <= bar.taken <= bar.end <= 100
        assert bar.end > bar.x


def test_work_that_overlaps_takes_separate_rows():
    bars = timeline(scene_of([("a", "b", {"ended": 9})] * 4, now=10)).bars

    assert all(abs(one.y - other.y) > BAR_HEIGHT for one, other in combinations(bars, 2))


def test_waiting_is_shown_apart_from_work_and_a_deadline_has_a_tick():
    (bar,) = timeline(scene_of([("a", "b", {"acknowledged": 4, "ended": 10, "deadlines": (3, 60)})], now=10)).bars

    assert (bar.waiting, bar.working, bar.deadlines) == (40, 60, [30])


def test_a_night_of_waiting_is_squeezed_and_labelled():
    morning = {"sent": 36_000, "acknowledged": 36_001, "ended": 36_010}

    picture = timeline(scene_of([("a", "b", {"ended": 10}), ("b", "c", morning)], now=36_010))

    assert [(gap.text, gap.width) for gap in picture.axis.gaps] == [("9 h", 6)]
    assert all(bar.end - bar.x > 40 for bar in picture.bars)


def test_long_work_is_not_idle_time():
    assert timeline(scene_of([("a", "b", {"ended": 900})], now=900)).axis.gaps == []


def test_a_room_opens_into_its_agents_and_a_lone_room_starts_open():
    scene = scene_of([("in", "r/lead"), ("r/lead", "r/scout")])

    assert [lane.label for lane in timeline(scene).lanes] == ["in", "r"]
    assert [lane.label for lane in timeline(scene, opened={"r"}).lanes] == ["in", "r", "r/lead", "r/scout"]
    assert [lane.label for lane in timeline(scene_of([("r/lead", "r/scout")])).lanes] == ["r/lead", "r/scout"]


def test_lanes_past_the_limit_share_one_and_problems_keep_theirs():
    scene = scene_of(SHAPES["200 workers"][:MOST_BARS])

    labels = [lane.label for lane in timeline(scene, opened={"pool"}).lanes]

    assert "pool/worker 150" in labels
    assert labels[-1] == f"{MOST_BARS + 1 - MOST_LANES} more"


def test_one_problem_in_five_thousand_stays_visible():
    scene = scene_of([("a", "b", problem() if number == 3_210 else {}) for number in range(5_000)])

    picture = timeline(scene)

    assert [(mark.packet, mark.tone) for mark in picture.overview.problems] == [("p3210", Tone.FAILED)]
    assert ([bar.handoff.id for bar in picture.bars], picture.left_out) == (["p3210"], 4_999)
    assert len(timeline(scene, window=(100, 149.5)).bars) == 50


def test_durations_read_as_people_say_them():
    assert [stopwatch(each) for each in (-1, 9.9, 3_723, 183_600)] == ["0:00", "0:09", "1:02:03", "2d 3:00:00"]
    assert stopwatch(0.29, 2) == "0:00.29"
    assert [roughly(each) for each in (0.04, 0.2, 61, 121, 7_200)] == ["40 ms", "0.2 s", "61 s", "2 min", "2 h"]
