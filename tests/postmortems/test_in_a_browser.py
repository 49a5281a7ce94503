import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.postmortems.stories import refund
from tests.support.agents import Agents


@pytest.fixture(scope="module")
def project(server):
    return server.new_project()


@pytest.fixture
def agents(project):
    return Agents(project[1])


@pytest.fixture
def run(project, agents):
    return f"/p/{project[0]}/runs/{agents.run}/"


def open_live(page, path):
    page.goto(path)
    expect(page.locator("#live-status")).to_have_text("Live")
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value


def test_from_the_demos_first_break_to_a_downloaded_report(start_server, browser, tmp_path):
    server = start_server("--demo")
    context = browser.new_context(base_url=server.url)
    page = context.new_page()
    page.goto(server.sign_in_link())
    page.goto("/p/demo/")
    page.get_by_role("link", name="Refund request 88213", exact=True).click()
    expect(page.locator("#first-break")).to_contain_text("policy-scout")

    press(page, "Start a post-mortem")
    expect(page.locator("#exchange mark")).to_have_text('"days": "about a month"')
    page.get_by_text("Write the cause").click()
    page.get_by_label("Cause, in Markdown").fill("The scout **guessed**.")
    press(page, "Save the cause")
    expect(page.locator("#cause-shown strong")).to_have_text("guessed")
    page.get_by_label("New action").fill("Reject answers without a source")
    press(page, "Add action")
    expect(page.get_by_role("checkbox", name="Reject answers without a source")).to_be_visible()
    report = download(page, page.get_by_role("link", name="Download the report"))
    report.save_as(tmp_path / report.suggested_filename)
    page.get_by_role("link", name="Write a contract that would have caught this").click()
    expect(page.locator("main")).to_contain_text("policy-scout")
    server.kill()

    requests = []
    page = context.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "post-mortem-refund-request-88213.html").as_uri())

    for text in ("policy-scout was given a", "The scout guessed.", "Reject answers without a source"):
        expect(page.locator("main")).to_contain_text(text)
    expect(page.get_by_role("group", name="Floor plan")).to_be_visible()
    expect(page.locator("#first-break")).to_have_css("border-radius", "10px")
    assert requests == [page.url]
    context.close()


def test_replay_steps_plays_and_jumps_to_the_break(page, agents, run):
    _, scout, writer = refund(agents)
    row, caption = page.locator(f'tr[data-packet="{scout}"]'), page.locator("#replay-caption")
    page.goto(run + "?room=lead")
    page.get_by_role("link", name="Replay").click()
    expect(caption).to_contain_text("run.started")
    expect(row).to_have_count(0)

    press(page, "Jump to the first break")
    expect(page.locator("#first-break")).to_contain_text("scout")
    expect(page.locator(f'tr[data-packet="{writer}"]')).to_have_count(0)
    expect(page.locator(".conversation")).to_contain_text("Reading the policy now")
    at_the_break = page.url
    press(page, "Step back")
    press(page, "Step back")
    expect(caption).to_contain_text("packet.acknowledged")
    expect(page.locator("#first-break")).to_have_count(0)
    expect(page.get_by_text("Reading the policy now")).to_have_count(0)

    page.get_by_label("Moment").fill("3")
    expect(row).to_have_attribute("data-delivery", "awaiting")
    page.get_by_label("Speed").select_option("16")
    press(page, "Play")
    expect(caption).to_contain_text("run.finished")
    expect(page.locator("#replay-play")).to_have_text("Play")

    page.goto(at_the_break)
    expect(page.get_by_label("Moment")).to_have_value("6")
    press(page, "Back to now")
    expect(page.locator("#live-status")).to_have_text("Live")


def test_two_people_see_each_other_and_lose_nothing(page, agents, run):
    _, scout, _ = refund(agents)
    one, other = (open_live(tab, run + "post-mortem/") for tab in (page, page.context.new_page()))
    for tab, text in ((one, "It guessed."), (other, "Nobody checked.")):
        tab.get_by_text("Write the notes").click()
        tab.get_by_label("Notes, in Markdown").fill(text)
    other.get_by_label("New comment").fill("Half a thou")

    press(one, "Save the notes")
    expect(other.locator("#notes-shown")).to_have_text("It guessed.")
    one.get_by_label("New comment").fill("Look here")
    one.get_by_label("What it is about").select_option(scout)
    press(one, "Comment")
    expect(other.locator(".comment")).to_contain_text(re.compile("lead → scout.*Look here", re.DOTALL))
    press(other, "Save the notes")
    expect(other.locator("#notes-form")).to_contain_text("Both texts are now in the editor")
    expect(one.locator("#notes-shown")).to_have_text("It guessed.")
    press(other, "Save the notes")

    for tab in (one, other):
        expect(tab.locator("#notes-shown")).to_have_text("It guessed. Nobody checked.")
        expect(tab.get_by_label("Notes, in Markdown")).to_have_value("It guessed.\nNobody checked.")
    expect(other.get_by_label("New comment")).to_have_value("Half a thou")
    expect(one.get_by_label("New comment")).to_have_value("")


def test_an_action_is_ticked_and_unticked_for_everyone(page, agents, run):
    refund(agents)
    one, other = (open_live(tab, run + "post-mortem/") for tab in (page, page.context.new_page()))
    one.get_by_label("New action").fill("Add a schema")
    press(one, "Add action")
    boxes = [tab.get_by_role("checkbox", name="Add a schema") for tab in (one, other)]

    boxes[0].check()
    expect(boxes[1]).to_be_checked()
    boxes[1].uncheck()
    expect(boxes[0]).not_to_be_checked()

    one.locator(".action summary").click()
    one.get_by_label("Who is to do it").fill("research")
    press(one, "Save")
    expect(other.locator(".action .tag")).to_have_text("research")
    other.locator(".action summary").click()
    press(other, "Remove")
    expect(boxes[0]).to_have_count(0)


@pytest.fixture
def two_in_one_action(page, server, admin_cookies, agents, run):
    """Each in a browser of their own, as drafts are kept there."""
    refund(agents)
    colleague = page.context.browser.new_context(base_url=server.url)
    colleague.add_cookies(admin_cookies)
    tabs = [open_live(tab, run + "post-mortem/") for tab in (page, colleague.new_page())]
    for text in ("Add a schema", "Tell support"):
        page.get_by_label("New action").fill(text)
        press(page, "Add action")
        expect(page.get_by_label("New action")).to_have_value("")
    for tab, text in zip(tabs, ("Add a strict schema", "Add two schemas"), strict=True):
        expect(tab.locator(".action")).to_have_count(2)
        tab.locator(".action summary").first.click()
        tab.get_by_label("What is to be done").first.fill(text)
    yield tabs
    colleague.close()


def test_the_second_edit_of_an_action_is_told_of_the_first(two_in_one_action):
    one, other = two_in_one_action

    press(one, "Save")
    expect(other.locator(".action .text").first).to_have_text("Add a strict schema")
    press(other, "Save")

    expect(other.locator(".action").first).to_contain_text("Someone changed this to “Add a strict schema”")
    press(other, "Save")
    expect(one.locator(".action .text").first).to_have_text("Add two schemas")


def test_an_action_that_is_removed_under_its_editor_leaves_the_tab_alive(two_in_one_action):
    one, other = two_in_one_action

    press(other.locator(".action").first, "Remove")

    expect(one.locator(".action .text")).to_have_text(["Tell support"])
    expect(one.locator("#unsent-actions")).to_contain_text("Add a strict schema")


def test_what_is_half_typed_outlasts_closing_a_packet_and_leaving_the_page(page, agents, run):
    _, scout, _ = refund(agents)
    typed = {"Reason for the verdict": "It is 14 days", "Comment on this handoff": "Half a thou"}
    open_live(page, f"{run}?packet={scout}")
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.locator("#close-drawer").click()
    expect(page.locator("[data-drawer]")).to_have_count(0)
    open_live(page, run + "post-mortem/").get_by_label("New action").fill("Add a sche")

    open_live(page, run).locator(f'tr[data-packet="{scout}"] a').click()

    for label, text in typed.items():
        expect(page.get_by_label(label)).to_have_value(text)
    expect(open_live(page, run + "post-mortem/").get_by_label("New action")).to_have_value("Add a sche")


def test_text_that_could_not_be_sent_stays_in_its_field(page, agents, run):
    refund(agents)
    open_live(page, run + "post-mortem/").get_by_label("New comment").fill("Worth keeping")
    page.route("**/comments/", lambda route: route.abort())

    press(page, "Comment")

    expect(page.locator("#new-comment")).to_contain_text("Not saved")
    expect(page.get_by_label("New comment")).to_have_value("Worth keeping")


def test_a_verdict_in_the_packet_view_moves_the_first_break(page, agents, run):
    _, scout, _ = refund(agents, days=30)
    open_live(page, f"{run}?packet={scout}").get_by_label("Reason for the verdict").fill("It is 14 days")

    press(page, "Give verdict")

    expect(page.locator("#first-break")).to_contain_text("It is 14 days")
    expect(page.get_by_role("link", name="Write a contract that would have caught this")).to_be_visible()


def test_training_data_from_the_page_the_api_and_the_command_line(page, server, project, agents):
    refund(agents)
    page.goto(f"/p/{project[0]}/routes/")
    page.get_by_label("Format").select_option("labelled")

    saved = download(page, page.get_by_role("button", name="Download")).path().read_text()

    assert saved == project[1].get("training?format=labelled").text
    assert saved == server.run("training", "--project", project[0], "--format", "labelled").stdout
    assert json.loads(saved.splitlines()[-1])["label"] is False


@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (390, "dark")])
def test_the_pages_pass_axe_and_fit_the_screen(page, project, agents, run, width, scheme):
    good = Agents(project[1])
    refund(good, days=30)
    refund(agents)
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    open_live(page, run + "post-mortem/").get_by_label("New action").fill("Add a schema")
    press(page, "Add action")
    expect(page.locator(".action")).to_be_visible()
    of_the_run = ["post-mortem/", "replay/?to=break", "compare/", f"compare/?with={good.run}", "report/?view=1"]
    of_the_project = ["post-mortems/", "routes/", "routes/behind/?of=ack"]

    for path in [*(run + each for each in of_the_run), *(f"/p/{project[0]}/{each}" for each in of_the_project)]:
        page.goto(path)
        found = Axe().run(page)
        assert found.violations_count == 0, f"{path}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
