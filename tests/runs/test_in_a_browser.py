import re
from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.rooms.scenes import SHAPES
from tests.runs.stories import acted_out, busy, deliver, lately, refund
from tests.support.agents import Agents

PHONE = {"width": 375, "height": 720}


@pytest.fixture(scope="module")
def home(server):
    name, api = server.new_project()
    return f"/p/{name}/", api


@pytest.fixture
def visit(page, home):
    def open_run(agents, query=""):
        if agents.api is None:
            deliver(home[1], agents)
        page.goto(f"{home[0]}runs/{quote(agents.run, safe='')}/{query}")
        expect(page.locator("#live-status")).to_have_text("Live")

    return open_run


@pytest.fixture
def story(page, visit):
    agents = lately()
    ids = refund(agents)
    visit(agents)
    expect(row(page, ids["notify"])).to_have_attribute("data-delivery", "unacknowledged")
    return agents, ids


class Line:
    """Stands between the page and its socket, so that a test can cut the one from the other."""

    def __init__(self, page):
        self.state, self.sockets = "up", []
        page.route_web_socket(re.compile("/ws/"), self._connect)

    def _connect(self, socket):
        if self.state == "down":
            socket.close(code=1011)
            return
        self.sockets.append(socket)
        socket.connect_to_server().on_message(lambda message: self.state == "up" and socket.send(message))

    def cut(self):
        self.state = "down"
        self.sockets[-1].close(code=1000)


def row(page, packet):
    return page.locator(f'tr[data-packet="{packet}"]')


def rows(page):
    return page.locator("tr[data-packet]")


def serious_violations(page):
    found = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def drag(page, chart, start, end):
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + box["width"] * start, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * end, box["y"] + 30, steps=3)
    page.mouse.up()


def test_a_handoff_is_seen_to_travel_and_change(page, visit):
    agents = lately()
    agents.say("planner", "Starting")
    visit(agents)
    expect(page.get_by_text("No handoffs yet").last).to_be_visible()
    page.evaluate("""new MutationObserver(() => window.travelled ||= !!document.querySelector(".traveller"))
        .observe(document.body, {childList: true, subtree: true})""")

    packet = agents.hand_off("planner", "coder")
    expect(row(page, packet)).to_have_attribute("data-delivery", "awaiting")
    expect(page.locator('[data-room="coder"] .wall')).to_be_visible()
    assert page.evaluate("window.travelled")

    agents.send("packet.rejected", packet, reason="No sources attached")
    expect(row(page, packet)).to_contain_text("No sources attached")
    expect(page.locator(".route.is-failed")).to_contain_text("rejected")
    expect(page.locator(".bar.is-failed .waiting")).to_be_visible()
    expect(page.locator("#first-break")).to_contain_text("planner made a handoff that was rejected")


def test_nothing_travels_for_those_who_ask_for_less_motion(page, visit):
    page.emulate_media(reduced_motion="reduce")
    agents = lately()
    agents.hand_off()
    visit(agents)
    page.evaluate("""new MutationObserver(() => window.travelled = true).observe(travellers, {childList: true})""")

    expect(row(page, agents.hand_off())).to_be_visible()

    assert page.evaluate("window.travelled") is None


def test_choices_live_in_the_url_and_the_back_button_undoes_them(page, story):
    _, ids = story
    page.evaluate("window.samePage = true")

    page.locator('[data-room="writing"]').click()
    expect(page.locator("#room-panel")).to_contain_text("Came in from research")
    page.locator('.route[data-source="writing"]').click()
    expect(rows(page)).to_have_count(1)
    expect(page.locator(".bar")).to_have_count(1)
    page.go_back()
    expect(rows(page)).to_have_count(len(ids))
    page.get_by_label("State").select_option("unacknowledged")
    expect(rows(page)).to_have_count(1)
    assert page.evaluate("window.samePage")

    page.reload()
    expect(rows(page)).to_have_count(1)
    expect(page.locator("#room-panel h2")).to_have_text("writing")
    page.get_by_label("Agent", exact=True).select_option("critic")
    page.get_by_role("link", name="Show all").click()
    expect(page.get_by_label("Agent", exact=True)).to_have_value("")


def test_the_first_break_lights_its_path_on_both_pictures(page, story):
    page.get_by_role("link", name="Show the path").click()

    expect(rows(page)).to_have_count(3)
    for kind, lit in ((".bar", 3), (".arrow", 2)):
        opacities = page.locator(kind).evaluate_all("all => all.map(each => getComputedStyle(each).opacity)")
        assert opacities.count("1") == lit < len(opacities)


def test_a_lane_opens_into_agents_and_closes(page, story):
    page.locator("#lane-names").get_by_role("link", name="research").click()
    expect(page.locator(".lane-name.agent")).to_have_text(["lead", "orders-scout", "policy-scout"])

    page.locator("#lane-names").get_by_role("link", name="research").click()
    expect(page.locator(".lane-name.agent")).to_have_count(0)


def test_the_keyboard_walks_the_problems(page, story):
    _, ids = story
    drawer = page.locator("[data-drawer]")

    for key, name in (("n", "decide"), ("n", "policy"), ("n", "draft"), ("N", "policy")):
        page.keyboard.press(key)
        expect(drawer).to_have_attribute("data-drawer", ids[name])
        expect(drawer).to_be_focused()
    expect(drawer.locator("mark")).to_have_text('"days": "about a month"')

    page.keyboard.press("Escape")
    expect(row(page, ids["policy"]).get_by_role("link")).to_be_focused()
    page.locator('[data-room="review"]').focus()
    page.keyboard.press("Enter")
    expect(page.locator("#room-panel h2")).to_have_text("review")


def test_dragging_the_overview_brings_out_single_handoffs(page, visit):
    agents = Agents()
    packets = busy(agents, 400, broken={333})
    agents.send("run.finished")
    visit(agents)
    expect(page.locator(".bar")).to_have_count(1)

    drag(page, page.locator("#overview-chart"), 0.25, 0.3)

    expect(row(page, packets[110])).to_be_visible()
    assert 19 <= page.locator(".bar").count() == rows(page).count() <= 23
    page.locator("#overview .problem").click()
    expect(page.locator("[data-drawer]")).to_have_attribute("data-drawer", packets[333])


def test_an_update_disturbs_neither_scroll_nor_focus_nor_what_is_open(page, visit):
    agents = lately()
    packets = busy(agents, 120)
    visit(agents)
    expect(row(page, agents.hand_off("agent 0", "agent 1"))).to_be_attached()
    table, talk = page.locator("#table-view"), page.locator(".conversation")
    assert table.evaluate("view => view.scrollHeight - view.scrollTop - view.clientHeight") < 8

    page.locator("#about-run summary").click()
    for view in (table, talk):
        view.evaluate("view => view.scrollTop = 300")
        expect(view).not_to_have_attribute("data-follow", "")
    link = row(page, packets[35]).get_by_role("link")
    link.focus()
    place = "view => [view.scrollTop, view.innerText.slice(0, 200), scrollY]"
    before = [view.evaluate(place) for view in (table, talk)]

    busy(agents, 3)

    expect(page.locator("#run-summary")).to_contain_text("124 handoffs")
    expect(link).to_be_focused()
    expect(page.locator("#about-run")).to_have_attribute("open", "")
    assert [view.evaluate(place) for view in (table, talk)] == before

    table.evaluate("view => view.scrollTop = view.scrollHeight")
    expect(table).to_have_attribute("data-follow", "")
    newest = row(page, agents.hand_off("agent 0", "agent 1"))
    expect(newest).to_be_attached()
    assert table.evaluate("view => view.scrollHeight - view.scrollTop - view.clientHeight") < 8


def test_a_dead_socket_is_admitted_and_the_page_catches_up_with_typing_intact(page, home):
    line = Line(page)
    page.goto(home[0])
    Agents(home[1], "before the cut").say("a", "hello")
    expect(page.locator('[data-run="before the cut"]')).to_be_visible()
    page.get_by_role("searchbox").evaluate("field => { field.focus(); field.value = 'half typ' }")

    line.cut()
    expect(page.locator("#live-status")).to_have_text("Not live")
    expect(page.locator("#stale-notice")).to_be_visible()
    Agents(home[1], "during the cut").say("a", "hello")
    line.state = "up"

    expect(page.locator('[data-run="during the cut"]')).to_be_visible()
    expect(page.locator("#stale-notice")).to_be_hidden()
    expect(page.get_by_role("searchbox")).to_have_value("half typ")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_a_request_is_approved_from_the_run_page(page, story):
    agents, _ = story

    page.locator("#waiting").get_by_role("button", name="Approve").click()

    expect(page.locator("#waiting")).to_have_count(0)
    assert [each["state"] for each in agents.api.items("escalations") if each["runId"] == agents.run] == ["approved"]


def test_a_socket_that_falls_silent_is_noticed(page, visit):
    page.clock.install()
    line, agents = Line(page), lately()
    agents.hand_off()
    visit(agents)

    line.state = "silent"
    page.clock.fast_forward(41_000)

    expect(page.locator("#live-status")).to_have_text("Not live")
    expect(page).to_have_title(re.compile("Not live"))


def test_after_a_burst_a_slow_page_matches_the_database(page, visit):
    agents = lately()
    agents.say("agent 0", "Starting")
    visit(agents)
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 3})
    api, agents.api, agents.events = agents.api, None, []
    packets = busy(agents, 170, broken={169})

    for start in range(0, len(agents.events), 5):
        api.post("events", agents.events[start : start + 5])

    expect(row(page, packets[-1])).to_have_attribute("data-delivery", "rejected", timeout=90_000)
    shown = rows(page).evaluate_all("all => all.map(row => [row.dataset.packet, row.dataset.delivery])")
    assert shown == [[each["packetId"], each["delivery"]] for each in api.items(f"runs/{agents.run}/packets")[-100:]]


def test_search_narrows_the_list_as_one_types_and_stays_live(page, home):
    Agents(home[1], "needle one").say("a", "hello")
    Agents(home[1], "hay").say("a", "hello")
    page.goto(home[0])

    page.get_by_role("searchbox").press_sequentially("needle")
    expect(page.locator("[data-run]")).to_have_count(1)
    Agents(home[1], "needle two").say("a", "hello")

    expect(page.locator("[data-run]")).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_have_value("needle")


def test_times_are_in_the_viewers_zone(page, home):
    agents = Agents(home[1])
    packet = agents.hand_off()
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})

    page.goto(f"{home[0]}packets/{packet}/")

    expect(page.locator(".packet-facts time")).to_have_attribute("datetime", "2026-09-21T14:13:21Z")
    expect(page.locator(".packet-facts time")).to_contain_text("7:43:21")


def test_a_room_is_renamed_and_given_a_runbook(page, visit):
    agents = lately()
    agents.hand_off("coder", "r/d 100%")
    visit(agents)

    page.get_by_role("link", name="Runbook").click()
    page.get_by_role("link", name="Edit the name or runbook").click()
    page.get_by_label("Name").fill("Front desk")
    page.get_by_label("Runbook").fill("1. Call **ops**")
    page.get_by_role("button", name="Save").click()

    expect(page.locator('[data-room="r/d 100%"]')).to_contain_text("Front desk")
    expect(page.locator(".prose li strong")).to_have_text("ops")


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes_stay_readable_at_any_width(page, visit, shape):
    visit(acted_out(Agents(), SHAPES[shape]))

    assert page.locator("#plan").evaluate("plan => plan.clientWidth / plan.viewBox.baseVal.width") > 0.7
    assert not scrolls_sideways(page)
    page.set_viewport_size(PHONE)
    assert not scrolls_sideways(page)


def test_fit_shows_all_of_a_tall_plan_and_outlasts_an_update(page, visit):
    agents = acted_out(Agents(), SHAPES["30 rooms"])
    visit(agents)
    overflow = "view => view.scrollHeight - view.clientHeight"
    assert page.locator("#plan-view").evaluate(overflow) > 100

    page.get_by_role("button", name="Fit").click()
    agents.hand_off("stage 0", "stage 1")

    expect(page.locator("#run-summary")).to_contain_text("30 handoffs")
    assert page.locator("#plan-view").evaluate(overflow) == 0


def test_on_a_phone_rooms_are_a_list_with_problems_first(page, story):
    page.set_viewport_size(PHONE)

    expect(page.locator("#plan")).to_be_hidden()
    expect(page.locator("#room-list b")).to_have_text(
        ["research", "writing", "review", "notifier", "refunder", "intake"]
    )
    assert not scrolls_sideways(page)
    assert serious_violations(page) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_pass_axe_and_load_nothing_from_elsewhere(page, story, home, server, scheme):
    agents, ids = story
    page.emulate_media(color_scheme=scheme)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    run = f"runs/{agents.run}/"
    paths = ["", run, f"{run}?path=1&tab=runbook&open=research&from=1&to=30", f"packets/{ids['policy']}/"]

    for path in [*paths, "rooms/research/", "runs/missing/"]:
        reply = page.goto(home[0] + path)
        assert "unsafe" not in reply.headers["content-security-policy"]
        assert serious_violations(page) == [], path

    assert all(url.startswith(server.url) for url in requested)


@pytest.mark.parametrize("script", ["hx-ws.min.js", "live.js"])
def test_a_page_goes_live_at_once_and_once_only_when_a_script_arrives_late(page, home, script):
    held, sockets = [], []
    page.route(f"**/{script}*", lambda route: held.append(route))
    page.on("websocket", lambda socket: sockets.append(socket))
    # No timer may come to the rescue, such as the one that reconnects after a long silence.
    page.add_init_script("const later = setTimeout; setTimeout = (work, ms) => ms > 5000 ? 0 : later(work, ms)")
    page.goto(home[0], wait_until="commit")
    page.wait_for_function("() => Boolean(window.htmx)", polling=50)  # No frame is drawn while a script is held.
    page.wait_for_timeout(300)

    held[0].continue_()

    expect(page.locator("#live-status")).to_have_text("Live")
    Agents(home[1], f"after-{script}").hand_off()
    expect(page.locator("main")).to_contain_text(f"after-{script}")
    assert len(sockets) == 1
