from itertools import combinations, pairwise, permutations

import pytest
from hypothesis import given, settings

from rooms.floor_plan import MOST_ARROWS, MOST_ROOMS, floor_plan
from rooms.geometry.arrow_routing import Box
from rooms.scene import Agent, Tone
from tests.rooms.scenes import SHAPES, problem, routes, scene_of

quick = settings(max_examples=150, derandomize=True, deadline=None)


def overlap(one, other):
    return (
        one.x < other.x + other.width
        and other.x < one.x + one.width
        and one.y < other.y + other.height
        and other.y < one.y + one.height
    )


def segments(arrow):
    for (x1, y1), (x2, y2) in pairwise(arrow.points):
        assert (x1 == x2) != (y1 == y2)
        yield Box(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))


def on_wall(point, box):
    x, y = point
    inside = box.x <= x <= box.x + box.width and box.y <= y <= box.y + box.height
    return inside and (x in (box.x, box.x + box.width)) != (y in (box.y, box.y + box.height))


def assert_legible(plan):
    boxes = {room.name: room.box for room in plan.rooms}
    solids = [*boxes.values(), *(arrow.label for arrow in plan.arrows)]
    for one, other in combinations(solids, 2):
        assert not overlap(one, other)
    for box in [*solids, *(segment for arrow in plan.arrows for segment in segments(arrow))]:
        assert 0 <= box.x <= box.x + box.width <= plan.width
        assert 0 <= box.y <= box.y + box.height <= plan.height
    for arrow in plan.arrows:
        assert on_wall(arrow.points[0], boxes[arrow.source])
        assert on_wall(arrow.points[-1], boxes[arrow.target])
        assert not any(overlap(segment, box) for segment in segments(arrow) for box in boxes.values())
        assert any(overlap(segment, arrow.label) for segment in segments(arrow))
        assert arrow.line.startswith("M")
    for one, other in combinations(plan.arrows, 2):
        if (one.source, one.target) == (other.target, other.source):
            assert set(one.points).isdisjoint(other.points)
    for room in plan.rooms:
        assert all(seat.y + 14 < room.box.y + room.box.height and seat.text.width > 40 for seat in room.seats)


@quick
@given(routes())
def test_no_rooms_or_labels_overlap_and_no_arrow_crosses_a_room(traffic):
    assert_legible(floor_plan(scene_of(traffic)))


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes_are_legible_and_complete(shape):
    plan = floor_plan(scene_of(SHAPES[shape]))

    assert_legible(plan)
    assert (plan.rooms_left_out, plan.arrows_left_out) == (0, 0)
    assert plan.width < 1500


@quick
@given(routes(), routes())
def test_later_traffic_never_reorders_rooms(earlier, later):
    def relations(traffic, names):
        boxes = {room.name: room.box for room in floor_plan(scene_of(traffic)).rooms}
        pairs = [(boxes[one], boxes[other]) for one, other in permutations(names, 2)]
        return [(one.x < other.x, one.x == other.x and one.y < other.y) for one, other in pairs]

    names = scene_of(earlier).rooms()

    assert relations(earlier + later, names) == relations(earlier, names)


@quick
@given(routes())
def test_every_handoff_between_rooms_is_counted_on_one_arrow(traffic):
    scene = scene_of(traffic)

    arrows = floor_plan(scene).arrows

    assert len({(arrow.source, arrow.target) for arrow in arrows}) == len(arrows)
    assert sum(arrow.count for arrow in arrows) == sum(each.source_room != each.target_room for each in scene.handoffs)


def test_work_flows_from_left_to_right():
    rooms = floor_plan(scene_of([("z", "m"), ("m", "a"), ("a", "z")])).rooms

    assert [room.name for room in sorted(rooms, key=lambda room: room.box.x)] == ["z", "m", "a"]
    assert len({room.box.y for room in rooms}) == 1


def test_an_arrow_shows_its_worst_open_state():
    traffic = [("a", "b"), ("a", "b", problem()), ("a", "b", {"tone": Tone.WORKING}), ("b", "c", problem(handled=True))]

    arrows = {arrow.source: (arrow.tone, arrow.text) for arrow in floor_plan(scene_of(traffic)).arrows}

    assert arrows == {"a": (Tone.FAILED, "1 of 3"), "b": (Tone.DONE, "1")}


def test_healthy_workers_fold_and_broken_ones_keep_their_seats():
    pool = floor_plan(scene_of(SHAPES["200 workers"])).rooms[1]

    seated = [(seat.occupant.name, seat.occupant.depth) for seat in pool.seats]
    assert seated == [
        ("pool/lead", 0),
        ("pool/worker 0", 1),
        ("pool/worker 7", 1),
        ("pool/worker 150", 1),
        ("197 more", 1),
    ]
    assert pool.occupancy.progress == "198 of 200 done"


def test_eight_workers_all_have_seats():
    (room,) = floor_plan(scene_of([("r/lead", f"r/{n}", {"parent": "root"}) for n in range(8)])).rooms

    assert [seat.occupant.folded for seat in room.seats] == [0] * 9


def test_agents_that_work_for_each_other_are_both_seated():
    (room,) = floor_plan(scene_of([("r/a", "r/b", {"parent": "p1"}), ("r/b", "r/a", {"parent": "p0"})])).rooms

    assert [(seat.occupant.name, seat.occupant.depth) for seat in room.seats] == [("r/a", 0), ("r/b", 1)]


def test_an_agent_that_asks_marks_its_room_before_any_handoff():
    scene = scene_of([])
    scene.agents["deep"] = Agent("deep", "cellar", asking="May I?")

    (room,) = floor_plan(scene).rooms

    assert room.occupancy.tone is Tone.APPROVAL


def test_past_its_limits_the_plan_keeps_problems_and_counts_the_rest():
    everyone = [(str(one), str(other)) for one, other in permutations(range(60), 2)]

    plan = floor_plan(scene_of([*everyone, ("0", "last", problem())]), chosen="59")

    assert_legible(plan)
    assert {"last", "59"} <= {room.name for room in plan.rooms}
    assert plan.arrows[-1].target == "last"
    assert (plan.rooms_left_out, plan.arrows_left_out) == (61 - MOST_ROOMS, len(everyone) + 1 - MOST_ARROWS)
