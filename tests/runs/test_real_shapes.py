"""Runs as they really come: long names, wide fan-outs, several breaks, and clocks that disagree."""

import html
import re
from itertools import combinations

import pytest

from tests.runs.test_run_page import words


@pytest.fixture
def show(agents, signed_in, clock):
    viewer = signed_in("viewer")
    return lambda address="": viewer.get(address if address[:1] == "/" else f"/p/support/runs/{agents.run}/{address}")


def link_named(page, text):
    return html.unescape(re.search(rf'<a href="([^"]*)">\s*{text}\s*</a>', page.text)[1])


def listed(page):
    return re.findall(r'data-packet="([^"]*)"', page.text)


def test_long_names_are_told_apart_in_the_plan_the_lanes_and_the_table(agents, show):
    for team in ("billing", "shipping"):
        agents.hand_off("顧客対応" * 6, f"customer_support_escalation_agent_{team}")

    page = show()

    plan, lanes = page.context["plan"], page.context["timeline"].lanes
    for names in (
        [room.short_label for room in plan.rooms],
        [seat.short_name for room in plan.rooms for seat in room.seats],
        [lane.short_label for lane in lanes],
    ):
        assert [name.rpartition("…")[2] for name in names] == ["", "billing", "shipping"]
    assert "…shipping\u2069</a>" in page.text


def test_in_a_wide_fan_out_no_bar_covers_another_and_the_rest_are_a_link_away(agents, show):
    lead = agents.hand_off("planner", "lead")
    children = [agents.hand_off("lead", f"worker {number}", parentPacketId=lead) for number in range(40)]
    for number, child in enumerate(children):
        agents.send("packet.rejected" if number in (20, 35) else "packet.acknowledged", child, reason="No sources")

    page = show(f"?packet={lead}")

    bars = page.context["timeline"].bars
    assert {children[20], children[35]} <= {bar.handoff.id for bar in bars}
    assert not [
        one for one, other in combinations(bars, 2) if one.y == other.y and one.x < other.end > other.x < one.end
    ]
    assert f"{41 - len(bars)} more handoffs do not fit here" in words(page)
    assert listed(show(link_named(page, "and 28 more"))) == children


def test_a_later_break_lists_all_that_it_poisoned_and_has_a_path(agents, show):
    agents.work(agents.hand_off(target="first"), "failed")
    chain = [agents.hand_off(target="second")]
    agents.work(chain[0], "failed")
    for target in ("writer", "sender"):
        chain.append(agents.hand_off(target=target, consumes=[chain[-1]]))

    page = show(f"/p/support/packets/{chain[0]}/")

    assert {label: [key for key, _ in each] for label, each, _ in page.context["relatives"]}["Tainted by it"] == chain[
        1:
    ]
    assert listed(show(link_named(page, "Show the path"))) == chain
    released_address = f"/p/support/runs/{page.context['run'].id}/?tie=Poisoned&tied_to={chain[0]}"
    assert listed(show(released_address)) == chain[1:]


def test_one_clock_that_is_ahead_adds_nothing_to_another_handoffs_silence(agents, show, clock):
    clock.advance(1)
    agents.hand_off("planner", "notifier", ackTimeoutMs=1_000)
    clock.advance(15)
    agents.seconds += 135
    agents.hand_off("hasty", "clerk")

    assert "Silent for 15 s" in words(show())


def test_the_text_1_is_not_shown_as_the_number(agents, show):
    text, number = (agents.hand_off(payload=each) for each in ("1", 1))

    shown = [show(f"?packet={each}").context["parts"]["passed"][0].preview.text for each in (text, number)]

    assert shown == ['"1"', "1"]


def test_an_empty_training_export_says_so(agents, signed_in):
    agents.hand_off()

    page = signed_in().get("/p/support/training/", {"format": "sft"}, follow=True)

    assert "There is no sft data to download" in page.text


def test_long_names_are_told_apart_in_a_rooms_conversation(agents, show):
    lead = agents.hand_off("planner", "support_escalation_agent_lead")
    for team in ("billing", "shipping"):
        agents.hand_off("support_escalation_agent_lead", f"support_escalation_agent_{team}", parentPacketId=lead)

    page = show("?room=support_escalation_agent_lead")

    lines = re.findall(r'class="aside-line[^>]*>([^:]*):', page.text)
    assert [re.findall(r"…(\w+)", line) for line in lines] == [["lead", "billing"], ["lead", "shipping"]]


def test_the_rest_of_a_rooms_agents_are_a_link_away(agents, show, monkeypatch):
    monkeypatch.setattr("dashboard.runs.views.run._MOST_CHOICES", 2)
    lead = agents.hand_off("planner", "lead")
    for number in range(4):
        agents.hand_off("lead", f"worker {number}", parentPacketId=lead)

    rest = link_named(show("?room=lead&tab=runbook"), "and 3 more")

    assert show(rest).text.count('class="member"') == 5


def test_all_that_led_to_a_request_is_a_link_away(agents, show):
    agents.hand_off(target="bystander")
    chain = []
    for number in range(15):
        chain.append(agents.hand_off(target=f"step {number}", consumes=chain[-1:]))

    page = show(f"/p/support/inbox/{agents.escalate(chain[-1])}/")

    rest = re.search(r'href="([^"]*)">and 3 more in the run', page.text)[1]
    assert listed(show(html.unescape(rest))) == chain
