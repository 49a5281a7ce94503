"""A question that names no packet belongs to the traced one that its agent was working on."""

import pytest

from tests.inbox.pages import address, words
from tests.support.traced import TracedAgents

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def traced(api, project, agents):
    return TracedAgents(api(), project, agents.run)


def ask(traced, agents, at=None):
    """On the trace's clock."""
    agents.seconds = traced.seconds if at is None else at
    traced.seconds += 1
    return agents.escalate(actor="clerk")


def packet_of(agents, escalation):
    return agents.escalation(escalation)["packetId"]


def test_the_link_shows_everywhere_whichever_came_first(agents, traced, api, signed_in):
    early = ask(traced, agents, at=10)
    assert packet_of(agents, early) is None
    traced.work(traced.hand_off("user", "clerk"))
    packet = traced.hand_off("lead", "clerk")

    assert packet_of(agents, early) == agents.api.items("escalations")[0]["packetId"] == packet
    assert agents.packet(packet)["escalationId"] == early
    assert agents.api.post("events", agents.events[0] | {"eventId": "again"}).json()["duplicates"] == 1
    viewer = signed_in("viewer")
    assert "lead → clerk sent this request" in words(viewer.get(address(early)))
    assert f'data-packet="{packet}"' in viewer.get(f"/p/support/runs/{agents.run}/?state=approval").text
    assert api("approver").decide(early, "approve").json()["packetId"] == packet

    traced.seconds = 20
    traced.work(packet)
    traced.hand_off("lead", "clerk")
    assert packet_of(agents, early) == packet


def test_it_is_the_innermost_and_never_a_guess(agents, traced):
    traced.work(traced.hand_off("user", "clerk"))
    assert packet_of(agents, ask(traced, agents)) is None

    outer = traced.hand_off("user", "clerk")
    inner = traced.hand_off("lead", "clerk", parentPacketId=traced.hand_off("clerk", "lead", parentPacketId=outer))
    traced.hand_off("other", "clerk", joins=inner)
    assert packet_of(agents, ask(traced, agents)) == inner

    traced.hand_off("user", "clerk")
    assert packet_of(agents, ask(traced, agents)) is None


def test_a_packet_that_was_sent_is_not_linked(agents):
    agents.hand_off("lead", "clerk")
    assert packet_of(agents, agents.escalate(actor="clerk")) is None
