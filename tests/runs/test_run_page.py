import html
import re
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from handoffs.models import Project
from tests.runs.stories import busy, deliver, refund
from tests.support.agents import START, Agents

RECORDING = Path(__file__).parents[1] / "data/captures/ahp/packets-complete.jsonl"


@pytest.fixture
def show(signed_in, clock):
    client = signed_in("viewer")

    def page(agents, **query):
        reply = client.get(f"/p/support/runs/{quote(agents.run, safe='')}/?{urlencode(query, doseq=True)}")
        assert reply.status_code == 200
        return reply

    return page


@pytest.fixture
def story(agents, clock):
    ids = refund(agents)
    clock.advance(1)
    return ids


def rows(reply):
    return {
        html.unescape(key): state for key, state in re.findall(r'data-packet="(.*?)" data-delivery="(.*?)"', reply.text)
    }


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())


def elements(reply):
    return len(re.findall(r"<[a-zA-Z]", reply.text))


def test_the_page_says_where_the_run_broke_and_what_waits(agents, story, show):
    page = show(agents)

    assert "policy-scout was given a handoff with unchecked input and returned bad work: output.days" in words(page)
    assert "2 other handoffs built on it" in words(page)
    assert "1 rejected 1 failed 1 unacknowledged 1 needs approval" in words(page)
    assert list(rows(page)) == list(story.values())
    assert (rows(page)[story["check"]], rows(page)[story["notify"]]) == ("rejected", "unacknowledged")
    assert re.findall(r'data-room="(.*?)"', page.text) == [
        "intake",
        "research",
        "writing",
        "review",
        "notifier",
        "refunder",
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"state": "problems"}, "decide policy draft check notify pay"),
        ({"state": "rejected"}, "check"),
        ({"state": "failed"}, "policy"),
        ({"finding": "tainted"}, "decide draft"),
        ({"in": "writing"}, "draft check"),
        ({"agent": "planner", "state": "unacknowledged"}, "notify"),
        ({"source": "research", "target": "writing"}, "draft"),
        ({"path": 1}, "decide policy draft"),
        ({"from": 0, "to": 5}, "decide"),
        ({"agent": "nobody"}, ""),
    ],
)
def test_filters_narrow_the_table(agents, story, show, query, expected):
    assert list(rows(show(agents, **query))) == [story[name] for name in expected.split()]


@pytest.mark.parametrize("nonsense", ["-1", "nan", "1e999", "²", "9" * 40, "\0", "<b>"])
def test_a_mangled_link_still_shows_the_run(agents, story, show, nonsense):
    keys = ("state", "from", "to", "start", "room", "tab", "before", "packet", "at", "open")

    assert len(rows(show(agents, **dict.fromkeys(keys, nonsense)))) == len(story)


def test_a_retried_rejection_is_shown_as_recovered(agents, show):
    first = agents.hand_off()
    agents.send("packet.rejected", first, reason="Unclear")
    agents.work(agents.hand_off(meta={"retryOf": first}))

    page = show(agents)

    assert "1 recovered" in words(page) and "First break" not in words(page)
    assert rows(page)[first] == "rejected"
    assert [arrow.tone for arrow in page.context["plan"].arrows] == ["done"]


def test_a_conversation_has_messages_and_handoffs_in_order(agents, story, show):
    entries = show(agents, room="research").context["conversation"].entries

    assert [entry.kind for entry in entries] == ["in", "message", "within", "within", "result", "problem", "out", "out"]
    assert entries[1].text == "Splitting this two ways."


def test_a_result_that_repeats_the_agents_last_words_is_not_told_twice(agents, show):
    for said, result in (("It is 30 days.", "It is 30 days."), ("Checking.", "It is in stock.")):
        packet = agents.hand_off()
        agents.say("coder", said)
        agents.work(packet, resultSummary=result)

    told = re.findall(r'<p class="text">(.*?)</p>', show(agents).text)

    assert told == ["It is 30 days.", "Checking.", "It is in stock."]


def test_a_long_conversation_pages_back_to_its_start(api, show):
    agents = Agents()
    for number in range(120):
        agents.say("lead", f"line {number}")
    deliver(api(), agents)

    pages = [show(agents, before=before).context["conversation"] for before in ("", 70, 20)]

    assert [(page.entries[0].text, page.earlier, page.later) for page in pages] == [
        ("line 70", 70, 0),
        ("line 20", 20, 50),
        ("line 0", 0, 70),
    ]


def test_the_past_is_shown_as_it_stood(agents, show):
    packet = agents.hand_off()
    seq = agents.api.items(f"runs/{agents.run}/events")[-1]["seq"]
    agents.work(packet)
    agents.say("planner", "Said later")

    page = show(agents, at=seq)

    assert rows(page) == {packet: "awaiting"}
    assert "Said later" not in page.text and "live_url" not in page.context


def test_children_are_shown_before_their_parent_and_joined_up_later(agents, show):
    child = agents.hand_off("lead", "scout", parentPacketId="late")
    agents.acknowledge("late", "lead")
    assert set(rows(show(agents))) == {child, "late"}
    assert "(unknown)" in words(show(agents))

    agents.send("packet.created", "late", "planner", target="lead")

    page = show(agents, packet="late")
    assert "(unknown)" not in words(page)
    assert "Children lead → scout" in words(page)


def test_an_acknowledgement_stamped_before_the_send_is_drawn_after_it(agents, show):
    packet = agents.hand_off()
    agents.api.post("events", agents.event("packet.acknowledged", packet) | {"timestamp": START - 3_600})

    page = show(agents)

    (bar,) = page.context["timeline"].bars
    assert (bar.handoff.sent, bar.handoff.acknowledged) == (0, 0)
    assert bar.x <= bar.taken < bar.end


def test_every_handoff_of_an_undeclared_chain_is_drawn(agents, show):
    for source, target in ("ab", "bc", "cd", "da"):
        agents.hand_off(source, target)

    arrows = show(agents).context["plan"].arrows

    assert {arrow.source + arrow.target for arrow in arrows} == {"ab", "bc", "cd", "da"}


def test_a_question_from_three_levels_down_marks_its_room_and_run(agents, show):
    parent = agents.hand_off("planner", "lead")
    for source, target in (("lead", "one"), ("one", "two"), ("two", "three")):
        parent = agents.hand_off(source, target, parentPacketId=parent)
    agents.escalate(parent, "May I delete it?")

    page = show(agents)

    assert [(room.name, room.occupancy.tone) for room in page.context["plan"].rooms][1] == ("lead", "approval")
    assert "1 needs approval" in words(page) and "May I delete it?" in words(page)


def test_a_run_that_resumes_after_a_decision_shows_no_failure(agents, api, show, clock):
    packet = agents.hand_off(timeoutMs=5_000)
    agents.acknowledge(packet)
    question = agents.escalate(packet)
    agents.send("run.finished")
    clock.advance(3_600)
    assert show(agents).context["scene"].live

    api("approver").decide(question, "approve")
    agents.end(packet)

    page = show(agents, room="coder")
    assert "No trouble found" in words(page) and "Approved by approver" in words(page)


def test_a_transcript_without_times_is_shown_in_steps(agents, show):
    said = [agents.event("run.started", tags=["untimed"]), agents.event("packet.created", "p", "a", target="b")]
    said.append(agents.event("packet.terminal", "p", "b", finalStatus="completed"))
    agents.api.post("events", [each | {"timestamp": f"2026-01-01T00:00:00.00000{n}Z"} for n, each in enumerate(said)])

    page = show(agents, packet="p")

    assert [tick.text for tick in page.context["timeline"].axis.ticks] == ["step 1", "step 2", "step 3"]
    assert "3 steps, with no times recorded" in words(page) and "Sent at step 2" in words(page)


def test_the_recording_of_the_reference_runtime_shows_its_silent_auditor(api, show):
    receipt = api("admin").post("imports?filename=packets.jsonl", RECORDING.read_bytes()).json()

    pages = [show(Agents(run=run)) for run in receipt["runIds"]]

    handoffs = [each for page in pages for each in page.context["scene"].handoffs]
    assert len(handoffs) == 13
    assert [each.target for each in handoffs if each.tone == "unacknowledged"] == ["security-auditor"]


def test_agents_text_stays_text(api, show):
    nasty = '"><script>alert(1)</script>{{ 7 }}'
    agents = Agents(api(), run='"><script>alert(1) 100%?#')
    agents.send("run.started", name=nasty, tags=[nasty])
    packet = agents.hand_off(nasty, f"{nasty}2", objective=nasty, payload={nasty: "\0\ud800"}, **{nasty: nasty})
    agents.send("packet.rejected", packet, reason=nasty)
    agents.say(nasty, nasty + "\0\ud800")

    for query in ({}, {"packet": packet, "room": nasty, "agent": nasty}, {"tab": "runbook"}):
        page = show(agents, **query)
        assert "<script>alert" not in page.text
        assert rows(page) == {packet: "rejected"}


def test_the_table_follows_a_live_run_and_starts_a_finished_one_at_the_top(api, show):
    agents = Agents()
    packets = busy(agents, 250, broken={120})
    deliver(api(), agents)
    assert list(rows(show(agents))) == packets[150:]

    agents.send("run.finished")

    assert list(rows(show(agents))) == packets[:100]
    assert list(rows(show(agents, start=200))) == packets[200:]
    assert list(rows(show(agents, packet=packets[120]))) == packets[100:200]


@pytest.mark.parametrize(("count", "rooms"), [(200, 14), (1_000, 4), (1_000, 999)])
def test_a_large_run_costs_no_more_queries_and_few_elements(api, show, count, rooms):
    costs = []
    for size in (3, count):
        agents = Agents()
        packets = busy(agents, size, broken=set(range(0, size, 2)), rooms=rooms)
        agents.say("agent 1", "Hello")
        deliver(api(), agents)
        with CaptureQueriesContext(connection) as queries:
            page = show(agents, packet=packets[0])
        costs.append(len(queries))

    assert costs[0] == costs[1]
    assert elements(page) < 5_000


def test_huge_values_do_not_enlarge_the_page(agents, show):
    huge = "x" * 5_000_000
    packet = agents.hand_off(objective=huge[:100_000], payload={"text": huge, "list": list(range(100_000))})
    agents.work(packet, output=huge)
    agents.say("planner", huge)

    page = show(agents, packet=packet, room="planner")

    assert len(page.content) < 60_000
    assert "5,000,000 characters" in page.text and "99,980 more" in page.text


def test_pages_are_for_members_only(agents, client, signed_in):
    packet = agents.hand_off(payload={})
    stranger = signed_in("admin", Project.objects.create(name="other"))
    paths = [
        "",
        f"runs/{agents.run}/",
        f"packets/{packet}/",
        f"packets/{packet}/download/?key=payload",
        "events/1/download/",
    ]

    for path in paths:
        assert signed_in("viewer").get(f"/p/support/{path}").status_code == 200
        assert client.get(f"/p/support/{path}").status_code == 302
        assert stranger.get(f"/p/support/{path}").status_code == 404
    for path in paths[1:]:
        missing = stranger.get(f"/p/other/{path}")
        assert missing.status_code == 404 and "There is nothing here" in missing.text
