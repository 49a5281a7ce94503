from dataclasses import replace
from itertools import permutations

import pytest

from dashboard.accounts.models import AuditEntry
from handoffs.queries.snapshots import snapshot
from rooms.assignment import assign_rooms
from rooms.runbooks import markdown
from tests.runs.test_run_page import words


@pytest.fixture
def run(agents):
    agents.hand_off("planner", "coder")
    return agents.run


def save(client, path, run, **fields):
    return client.post(f"/p/support/{path}/?run={run}", fields, follow=True)


def rooms(agents):
    return {room["name"]: room["agents"] for room in agents.api.read(f"runs/{agents.run}")["rooms"]}


def test_a_renamed_room_keeps_its_name_for_agents(agents, run, signed_in):
    page = save(signed_in("approver"), "rooms/coder", run, label=" Workshop ", runbook="Call **ops**")

    assert [room.label for room in page.context["plan"].rooms] == ["planner", "Workshop"]
    assert "Call <strong>ops</strong>" in page.text
    assert "coder" in rooms(agents)
    assert {entry.action for entry in AuditEntry.objects.all()} >= {"renamed room", "edited runbook"}


def test_two_rooms_cannot_be_given_one_name(run, signed_in):
    page = save(signed_in(), "rooms/coder", run, label="planner", runbook="Kept for me")

    assert page.status_code == 422
    assert "Another room is already called" in page.text and "Kept for me" in page.text


def test_an_admin_moves_an_agent_to_a_room_by_its_new_name_and_back(agents, run, signed_in):
    admin = signed_in()
    save(admin, "rooms/planner", run, label="Front desk")

    save(admin, "agents/coder", run, room="Front desk")
    assert rooms(agents) == {"planner": ["planner", "coder"]}

    save(admin, "agents/coder", run, room="")
    assert rooms(agents) == {"planner": ["planner"], "coder": ["coder"]}


def test_an_approver_writes_an_agents_runbook_but_cannot_move_it(agents, run, signed_in):
    page = save(signed_in("approver"), "agents/coder", run, room="planner", runbook="Restart it")

    assert "coder Restart it" in words(page)
    assert "coder" in rooms(agents)


def test_a_viewer_changes_nothing(run, signed_in):
    page = save(signed_in("viewer"), "rooms/coder", run, label="Mine")

    assert page.status_code == 403 and "needs the approver role" in page.text


def opened(page):
    return page.context["form"]["form_opened"].value()


def test_whoever_saves_a_runbook_second_sees_both_texts(run, signed_in):
    first, second = signed_in(), signed_in()
    before = opened(second.get("/p/support/rooms/coder/"))
    save(first, "rooms/coder", run, runbook="First words")

    page = save(second, "rooms/coder", run, runbook="Second words", form_opened=before)

    assert page.status_code == 422
    assert "First words" in page.text and "Second words" in page.text
    again = save(second, "rooms/coder", run, runbook="Second words", form_opened=opened(page))
    assert "Second words" in again.text and "First words" not in again.text


def test_saving_a_runbook_leaves_a_move_and_a_renaming_made_meanwhile(agents, run, signed_in):
    admin = signed_in()
    of_agent, of_room = (opened(admin.get(f"/p/support/{path}/")) for path in ("agents/coder", "rooms/planner"))
    save(admin, "agents/coder", run, room="PLANNER")
    save(admin, "rooms/planner", run, label="Front desk")

    save(admin, "agents/coder", run, room="", runbook="Restart it", form_opened=of_agent)
    page = save(admin, "rooms/planner", run, label="planner", runbook="Call ops", form_opened=of_room)

    assert rooms(agents) == {"planner": ["planner", "coder"]}
    assert [room.label for room in page.context["plan"].rooms] == ["Front desk"]
    assert "Restart it" in page.text and "Call ops" in page.text


def test_markdown_runs_and_loads_nothing():
    text = "<script>x</script> [a](javascript:x) ![b](http://example.com/b.png)\n\n|a|\n|-:|\n|1|"

    rendered = markdown(text)

    assert "<table>" in rendered
    assert not any(each in rendered for each in ("<script", 'href="javascript', "<img", "style="))


def test_agents_that_appear_at_once_are_in_one_order_however_the_database_returns_them(agents, project):
    joined = [agents.event("agent.joined", None, name) for name in ("writer", "checker", "lead")]
    agents.api.post("events", [each | {"timestamp": joined[0]["timestamp"]} for each in joined])
    read = snapshot(project, agents.run)

    for presences in permutations(read.presences.items()):
        assert list(assign_rooms(replace(read, presences=dict(presences)), {})) == ["checker", "lead", "writer"]
