"""What is usual on a route, and who is blamed when a payload is not."""

import uuid

import pytest

from handoffs.actions.rebuild import rebuild
from handoffs.models import Learning, RouteRow
from handoffs.problems.answers import accept_as_normal
from handoffs.protocol import payload_shapes
from handoffs.protocol.redaction import REDACTED
from handoffs.protocol.routes import Route, route_key
from handoffs.store import routes
from tests.problems.stories import USUAL, without
from tests.support.project_state import SENDER


def faults(taught_with, payload):
    route = Route()
    for each in taught_with:
        route.learn_payload(each)
    return {each.path: each.found for each in payload_shapes.differences(route.shape, payload)} if route.shape else {}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (without("sources"), {"payload.sources": "missing"}),
        (USUAL | {"sources": None, "topic": " "}, {"payload.sources": "null", "payload.topic": "empty"}),
        (USUAL | {"order": {}}, {"payload.order": "empty"}),
        (
            USUAL | {"order": {"id": True, "total": "12"}},
            {"payload.order.id": "boolean", "payload.order.total": "string"},
        ),
        (USUAL | {"sources": ["doc-1", 2]}, {"payload.sources[]": "number"}),
        (None, {"payload": "missing"}),
        (USUAL | {"order": {"id": 0, "total": 0.5}, "extra": 1}, {}),
        (USUAL | {"order": REDACTED}, {}),
    ],
)
def test_the_outermost_field_at_fault_is_named(payload, expected):
    assert faults([USUAL], payload) == expected


def test_objects_in_lists_are_looked_into_at_both_ends():
    usual = [{"lines": [{"sku": "a", "note": "x"}]}, {"lines": [{"sku": "b", "note": "y"}, {"sku": "c"}]}]

    assert faults(usual, {"lines": [{"sku": "a"}] * 5_000 + [{"note": "z"}]}) == {"payload.lines[].sku": "missing"}


@pytest.mark.parametrize(
    "key", ["4fb2548d578740eab7f3711c105299db", "order-88123", "7", "ana@example.com", "https://a.example/b", "\x00"]
)
def test_a_key_that_is_data_is_never_expected(key):
    assert faults([{"seen": {key: 1}}] * 30, {"seen": {"other": 1}}) == {}


def test_a_shape_is_bounded_and_keeps_the_outer_fields():
    letters = [a + b for a in "ghijklmnop" for b in "ghijklmnop"]
    deep = {"a": {"b": {"c": {"d": {"e": {"f": {"g": 1}}}}}}}

    assert len(list(payload_shapes.paths_of(payload_shapes.shape_of(deep)))) == 7
    wide = payload_shapes.shape_of({key: dict.fromkeys(letters, 1) for key in letters})
    assert (len(list(payload_shapes.paths_of(wide))), len(wide.fields)) == (201, 100)


def test_thirty_handoffs_are_needed_even_within_one_request(team):
    team.run(times=29)
    too_soon = team.report(without("topic"), error="No topic")
    dropped = team.send(too_soon, team.report(), team.report(without("sources")))

    assert too_soon.findings(too_soon.last) == {"failed"}
    (finding,) = dropped.packet(dropped.last)["findings"]
    assert (finding["severity"], finding["side"], finding["path"]) == ("warning", "handoff", "payload.sources")
    assert finding["message"] == "`sources` is missing. All 30 earlier handoffs on this route had it."
    assert dropped.first_break() is None


def test_an_unusual_packet_teaches_nothing(taught):
    taught.run(without("sources"), times=3)

    (finding,) = taught.findings(without("sources"))
    assert finding["message"].endswith("All 40 handoffs that this route was learned from had it.")


def test_a_packet_that_was_sent_before_the_route_was_known_still_teaches_it(team):
    early = team.story()
    packet = early.hand_off("researcher", "writer", payload=without("topic"))
    team.send(early)
    team.run(times=40)
    early.work(packet)

    assert early.findings(packet) == set()
    assert team.findings(without("topic")) == []


def chain(team, payloads, last="failed", link="consumes"):
    agents, packets = team.story(), []
    for source, target, payload in zip("abc", "bcd", payloads, strict=False):
        links = {"consumes": packets[-1:]} if link == "consumes" else {"parentPacketId": (packets or [None])[-1]}
        packets.append(agents.hand_off(source, target, payload=payload, **links))
    for packet in packets:
        agents.work(packet, last if packet == packets[-1] else "completed")
    agents.packets = packets
    return agents


@pytest.mark.parametrize("link", ["consumes", "parentPacketId"])
def test_the_first_sender_of_a_dropped_field_is_blamed_for_a_failure_further_down(team, project, link):
    team.send(*(chain(team, [USUAL] * 3, "completed", link) for _ in range(30)))
    agents = team.send(chain(team, [USUAL, without("sources"), without("sources")], link=link))

    for _ in range(2):
        assert ["unusual_payload" in agents.findings(each) for each in agents.packets] == [False, True, False]
        assert "failed" in agents.findings(agents.packets[2])
        first = agents.first_break()
        assert (first["agent"], first["side"], first["code"]) == ("b", "handoff", "unusual_payload")
        rebuild(project.pk)


def test_a_field_that_is_normal_to_lack_is_not_flagged_on_the_next_route_instead(team, project):
    team.send(*(chain(team, [USUAL] * 3, "completed") for _ in range(30)))

    accept_as_normal(project.pk, route_key("a", "b"), "payload.sources", SENDER)

    agents = team.send(chain(team, [without("sources")] * 3, "completed"))
    assert [agents.findings(each) for each in agents.packets] == [set()] * 3


def test_a_failure_on_a_sound_payload_is_the_workers_own(team):
    team.send(*(chain(team, [USUAL] * 3, "completed") for _ in range(30)))
    agents = team.send(chain(team, [without("sources"), USUAL, USUAL]))

    assert (agents.first_break()["agent"], agents.first_break()["side"]) == ("d", "task")


def test_a_failure_that_a_retry_recovered_leaves_a_warning(taught):
    agents = taught.run(without("sources"), error="KeyError: 'sources'")
    assert agents.first_break()["agent"] == "researcher"

    agents.work(agents.hand_off("researcher", "writer", payload=USUAL, meta={"retryOf": agents.last}))

    assert agents.first_break() is None


def test_ended_work_is_slow_at_ten_times_the_usual_and_thirty_seconds(team):
    team.run(times=30)
    assert team.findings(took=28) == []
    team.run(times=30, took=4, target="printer")
    assert team.findings(took=48, target="printer") == []

    (finding,) = team.findings(took=59, target="printer")
    assert finding["message"] == "printer took 60 s. On this route, 95% of recent work ended within 5 s."


def test_running_work_is_slow_by_the_servers_clock_but_not_while_a_person_is_asked(taught, api, clock, project):
    agents = taught.send(taught.story())
    packet = agents.hand_off("researcher", "writer", payload=USUAL, timeoutMs=600_000)
    clock.advance(20)
    agents.acknowledge(packet)
    clock.advance(20)
    question = agents.escalate(packet)
    clock.advance(100)
    api("approver").decide(question, "approve")
    clock.advance(9)
    assert agents.findings(packet) == set()

    clock.advance(1)
    assert agents.findings(packet) == {"unusually_slow"}
    rebuild(project.pk)
    assert agents.findings(packet) == {"unusually_slow"}

    clock.advance(600)
    assert agents.findings(packet) == {"stalled"}


def test_an_end_that_only_arrived_late_was_not_slow(taught, clock):
    agents = taught.send(taught.story())
    agents.acknowledge(packet := agents.hand_off("researcher", "writer", payload=USUAL))
    clock.advance(31)
    assert agents.findings(packet) == {"unusually_slow"}

    agents.end(packet)

    assert agents.findings(packet) == set()


def test_a_project_can_switch_learning_off(taught, project):
    Learning.objects.create(project=project, enabled=False)

    assert taught.findings(without("sources"), took=500) == []
    assert RouteRow.objects.get().route.handoffs == 40


def test_names_with_ids_share_a_route_and_other_names_cannot_fill_the_table(team, monkeypatch):
    team.send(*(team.report(target=f"writer-{uuid.uuid4()}") for _ in range(30)))
    monkeypatch.setattr(routes, "MOST_ROUTES", 10)
    team.send(*(team.report(target=f"writer-{n}") for n in range(40)))

    assert RouteRow.objects.count() <= 10
    assert len(team.findings(without("topic"), target="writer-77b0e1")) == 1
