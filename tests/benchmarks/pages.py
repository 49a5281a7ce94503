"""How quickly an event reaches the screen, and what a large run costs."""

import shutil
import statistics
import sys
import time

from playwright.sync_api import sync_playwright

from tests.benchmarks.harness import Figure, fresh_server, p95
from tests.runs.stories import busy, deliver, lately, refund

# Chromium and this process read the same clock. The time is taken in the frame that first has the row.
WATCH = """() => {
    window.seen = {};
    new MutationObserver(() => {
        const id = [...document.querySelectorAll("tr[data-packet]")].at(-1)?.dataset.packet;
        if (id in seen) return;
        seen[id] = null;
        requestAnimationFrame(() => (seen[id] = Date.now()));
    }).observe(document.body, {childList: true, subtree: true});
}"""


def to_the_screen(page, agents, rounds=40):
    """Milliseconds from just before the POST to the row."""
    page.goto(f"/p/default/runs/{agents.run}/")
    page.wait_for_selector("[data-live=live]")
    page.evaluate(WATCH)
    delays = []
    for _ in range(rounds):
        page.wait_for_timeout(400)
        sent = time.time() * 1000
        packet = agents.hand_off("agent 0", "agent 1", ackTimeoutMs=0)
        while not (seen := page.evaluate("id => seen[id]", packet)):
            page.wait_for_timeout(50)
        delays.append(seen - sent)
    return delays


def load(page, path):
    """Milliseconds for the server's answer and until the page is drawn, its bytes, and its elements."""
    page.goto(path)
    return page.evaluate("""async () => {
        await new Promise(requestAnimationFrame);
        const [visit] = performance.getEntriesByType("navigation");
        const elements = document.querySelectorAll("*").length;
        return [visit.responseEnd - visit.requestStart, visit.loadEventEnd, visit.decodedBodySize, elements];
    }""")


def delay_figure(name, target, delays):
    value = f"median {statistics.median(delays):.0f} ms, p95 {p95(delays):.0f} ms"
    return Figure(f"An event to its row in Chromium, {name}", target, value)


def figures(page, api):
    small = lately()
    refund(small)
    yield delay_figure("in a run of up to 50 handoffs", "median 80 ms", to_the_screen(page, deliver(api, small)))

    large = lately()
    large.seconds -= 15_000
    busy(large, 5_000, broken={3_210})
    deliver(api, large)
    loads = []
    for _ in range(12):
        page.goto("about:blank")
        # A change each time, so that nothing cached for the run's last version serves.
        large.say("agent 0", "Still here")
        loads.append(load(page, f"/p/default/runs/{large.run}/"))
    served, loaded, size, elements = map(statistics.median, zip(*loads[1:], strict=True))
    value = f"served in {served:.0f} ms ({loads[0][0]:.0f} ms uncached), loaded in {loaded:.0f} ms"
    yield Figure("The page of a run of 5,000 handoffs", "300 ms", value)
    yield Figure("Its elements", "5,000", f"{elements:,.0f} ({size / 1000:.0f} kB)")
    yield delay_figure("in that run", "", to_the_screen(page, large, rounds=20))

    sizes = []
    for length in (5_000, 5_000_000):
        agents = deliver(api, lately())
        packet = agents.hand_off(payload={"text": "x" * length})
        sizes.append(load(page, f"/p/default/runs/{agents.run}/?packet={packet}")[2])
    value = " and ".join(f"{size / 1000:.1f} kB" for size in sizes)
    yield Figure("The page with a payload of 5 kB open, and of 5 MB", "no larger", value)


def measure():
    chromium = shutil.which("chromium")
    if chromium is None:
        print("No figures for pages: Chromium is not installed", file=sys.stderr)
        return
    with fresh_server() as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 960})
        page.goto(server.sign_in_link())
        yield from figures(page, server.api())
