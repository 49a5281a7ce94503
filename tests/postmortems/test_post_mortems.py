import json
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dashboard.display.markdown import as_text
from dashboard.postmortems.models import Action, Comment, PostMortem, Revision
from handoffs.models import Project
from handoffs.queries.training import training_lines
from tests.postmortems.stories import refund
from tests.support.agents import Agents

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def run(agents):
    return f"/p/support/runs/{agents.run}"


def words(html):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", html, flags=re.DOTALL)).split())


def report(agents, kind):
    return agents.api.get(f"runs/{agents.run}/report?format={kind}").text


def test_one_click_drafts_it_from_the_log(agents, api, signed_in, run):
    _, _, writer = refund(agents)
    api("approver").decide(agents.escalate(writer, proposal={"amount": 900}), "edit", proposal={"amount": 90})

    reply = signed_in("approver").post(f"{run}/post-mortem/start/", follow=True)

    page = words(reply.text)
    assert PostMortem.objects.get().run_id == agents.run
    assert "The work of scout, unless its input was bad: no contract vouches for that" in page
    assert re.search('was given .* "rule": "EU" .* What it returned .* "days": "about a month"', page)
    assert re.search("merged the work of scout .* built on the work of lead", page)
    assert re.search('approver edited and approved it.* "amount": 900 .* "amount": 90 ', page)
    for loss in ("tainted 3 of 4", "Time on them 8.0 s", "Tokens on them 1,000 of 2,000", "Cost of them 0.1 of 0.2"):
        assert loss in page


def test_cost_that_nobody_reported_is_no_data(agents):
    agents.work(agents.hand_off(), "failed")

    assert "Cost of them: no data" in report(agents, "md")


def test_a_verdict_moves_the_first_break(agents, signed_in, run):
    lead, scout, writer = refund(agents, days=30)
    approver = signed_in("approver")
    assert "No first break" in approver.get(f"{run}/post-mortem/").text

    approver.post(f"{run}/verdict/", {"packet": scout, "verdict": "FAIL", "notes": "It is 14"})

    assert agents.first_break()["tainted"] == [lead, writer]
    assert "judged it FAIL: It is 14" in words(approver.get(f"{run}/post-mortem/").text)


def test_two_people_editing_at_once_lose_nothing(agents, signed_in, run):
    refund(agents)
    one, other = signed_in("approver"), signed_in("admin")

    def save(person, text, opened):
        fields = {"part": "notes", "text": text, "form_opened": json.dumps({"text": opened})}
        return person.post(f"{run}/post-mortem/write/", fields)

    base = "Impact\n\nTimeline"
    save(one, "Impact\r\n\r\nTimeline", "")
    save(one, "Impact: one refund\r\n\r\nTimeline", base)

    assert save(other, "Impact\r\n\r\nTimeline: noon", base).status_code == 200
    refused = save(other, "Impact: none\r\n\r\nTimeline", base).json()["conflicts"]["text"]
    assert refused["stored"] == Revision.objects.last().text == "Impact: one refund\n\nTimeline: noon"
    assert refused["proposed"] == "Impact: one refund\nImpact: none\n\nTimeline: noon"
    assert Revision.objects.last().writers == [one.user.username, other.user.username]
    assert one.get(f"{run}/post-mortem/history/").text.count("<pre") == 3


def test_a_disputed_verdict_shows_both_people_and_is_no_training_data(agents, signed_in, run):
    _, scout, _ = refund(agents, days=30)
    one, other = signed_in("approver"), signed_in("admin")

    def judge(person, verdict, notes):
        person.post(f"{run}/verdict/", {"packet": scout, "verdict": verdict, "notes": notes})
        return "".join(training_lines(Project.objects.get().pk, "labelled"))

    assert scout in judge(one, "FAIL", "It is 14 days")
    assert scout not in judge(other, "PASS", "Looks right")
    for text in (one.get(f"{run}/?packet={scout}").text, report(agents, "html"), report(agents, "md")):
        assert all(each in text for each in ("It is 14 days", "Looks right", "isputed"))
    heading = one.get(f"{run}/").text
    assert "1 disputed by people" in heading
    assert "No trouble found" not in heading
    assert scout in judge(one, "PASS", "I misread")
    assert "No trouble found" in one.get(f"{run}/").text


def test_the_list_has_the_open_actions(agents, signed_in, run):
    refund(agents)
    person = signed_in("approver")
    for text, owner in (("Add a schema", person.user.username), ("Tell support", "someone"), ("Refund", "")):
        person.post(f"{run}/post-mortem/actions/", {"text": text, "owner": owner})
    last = Action.objects.last()

    person.post(f"{run}/post-mortem/actions/{last.pk}/", {"done": "true"})
    person.post(f"{run}/post-mortem/actions/{last.pk}/", {"owner": "finance"})

    assert Action.objects.values_list("text", "owner", "done").last() == ("Refund", "finance", True)
    everyone, mine = (words(person.get(f"/p/support/post-mortems/?show={show}").text) for show in ("all", "mine"))
    assert "2 open actions" in everyone
    assert ("Add a schema" in mine, "Tell support" in mine) == (True, False)


def test_who_may_change_what(agents, signed_in, run):
    _, scout, _ = refund(agents)
    writer, colleague, viewer = signed_in("approver"), signed_in("approver"), signed_in("viewer")
    stranger = signed_in("admin", Project.objects.create(name="other"))
    writer.post(f"{run}/post-mortem/comments/", {"text": "Here", "packet": scout})
    removal = f"post-mortem/comments/{Comment.objects.get().pk}/remove"

    for path in ("verdict", removal, *(f"post-mortem/{each}" for each in ("start", "write", "comments", "actions"))):
        assert [each.post(f"{run}/{path}/").status_code for each in (viewer, stranger)] == [403, 404]
    for path in ("post-mortem", "report", "compare", "replay/steps"):
        assert [each.get(f"{run}/{path}/").status_code for each in (viewer, stranger)] == [200, 404]
    assert colleague.post(f"{run}/{removal}/").status_code == 422
    assert colleague.post(f"{run}/post-mortem/delete/").status_code == 403
    writer.post(f"{run}/{removal}/")
    assert not Comment.objects.exists()
    signed_in("admin").post(f"{run}/post-mortem/delete/")
    assert not PostMortem.objects.exists()


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        ("post-mortem/comments", {"text": " "}, "Comment: This field is required"),
        ("post-mortem/comments", {"text": "a\x00"}, "Null characters"),
        ("post-mortem/comments", {"text": "a", "packet": "elsewhere"}, "no handoff elsewhere"),
        ("post-mortem/actions", {"text": "a" * 501}, "at most 500"),
        ("post-mortem/actions/" + "9" * 30, {"done": "true"}, "removed this action"),
        ("post-mortem/write", {"part": "notes", "text": "a" * 50_001}, "at most 50000"),
        ("verdict", {"packet": "elsewhere", "verdict": "GOOD"}, "Verdict:"),
    ],
)
def test_bad_input_is_explained_and_starts_nothing(agents, signed_in, run, path, fields, cause):
    agents.hand_off()

    reply = signed_in().post(f"{run}/{path}/", fields)

    assert (reply.status_code, cause in reply.text, PostMortem.objects.exists()) == (422, True, False)


def test_the_report_has_everything_and_needs_nothing_else(agents, signed_in, run):
    _, scout, _ = refund(agents)
    for number in range(60):
        agents.send("packet.rejected", agents.hand_off(), reason=f"Template {number} is missing")
    person = signed_in()
    person.post(f"{run}/post-mortem/write/", {"part": "cause", "text": "No **schema** ![x](//x.test/i)"})
    person.post(f"{run}/post-mortem/actions/", {"text": "Add one", "owner": "research"})
    person.post(f"{run}/post-mortem/comments/", {"text": "It guessed", "packet": scout})

    html, ticket = report(agents, "html"), report(agents, "md")

    messages = [
        each["message"] for packet in agents.api.items(f"runs/{agents.run}/packets") for each in packet["findings"]
    ]
    assert len(messages) > 60
    for text in (words(html), ticket):
        assert [each for each in [*messages, "Add one", "It guessed"] if each not in text] == []
    assert ('aria-label="Floor plan"' in html, 'id="chart"' in html, "<strong>schema" in html) == (True, True, True)
    assert re.findall(r'<script|<link|<img|@import|url\((?!#)|href="/(?!/x.test)', html) == []
    assert "- [ ] Add one (research)" in ticket


def test_agents_text_stays_text(api, signed_in):
    attack = "<img src=x> **bold** [link](http://x.test) @everyone ``` \x00 \ud83d\n# heading"
    agents = Agents(api(), run="a/b <u>")
    agents.send("run.started", name=attack)
    agents.send("packet.created", "<u>`", "<u>", target="*t*", objective=attack, payload={attack: attack})
    agents.send("packet.terminal", "<u>`", finalStatus="failed", errorMessage=attack, output=attack)
    agents.escalate(question=attack)
    path, person = "runs/a%252Fb%20%3Cu%3E", signed_in()

    pages = [agents.api.get(f"{path}/report").text, person.get(f"/p/support/{path}/post-mortem/").text]
    ticket = MARKDOWN.render(agents.api.get(f"{path}/report?format=md").text)

    for page in (*pages, ticket):
        assert "**bold**" in page
        assert re.findall('<img|<u>|<em>|href="http', page) == []
    assert (ticket.count("<h1>"), "<code>@everyone</code>" in ticket) == (1, True)


@given(st.lists(st.sampled_from([*"ab1 _*`~[]()<>&#;!\\|-+.:@=\n", "http://", "&amp;"])).map("".join))
def test_any_text_reads_the_same_in_a_ticket(text):
    html = MARKDOWN.render(as_text(text))

    assert set(re.findall(r"</?(\w+)", html)) <= {"p", "code"}
    assert unescape(re.sub(r"</?\w+>", "", html)).split() == text.split()


def test_replay_finds_the_event_at_which_it_broke(agents, signed_in, run):
    _, scout, _ = refund(agents)
    events = agents.api.items(f"runs/{agents.run}/events")
    broke = next(each["seq"] for each in events if (each["event"], each.get("packetId")) == ("packet.terminal", scout))
    viewer = signed_in("viewer")

    steps = viewer.get(f"{run}/replay/steps/").json()

    assert (steps["seqs"], steps["firstBreak"]) == ([each["seq"] for each in events], broke)
    assert viewer.get(f"{run}/replay/?to=break").url == f"{run}/?at={broke}"


def test_a_silence_breaks_when_its_deadline_passes(agents, clock, signed_in, run):
    agents.hand_off(ackTimeoutMs=1000)
    clock.advance(seconds=2)
    agents.say("planner", "Hello?")

    steps = signed_in().get(f"{run}/replay/steps/").json()

    assert steps["firstBreak"] == steps["seqs"][1]
