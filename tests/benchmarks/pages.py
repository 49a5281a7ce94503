"""How quickly an event reaches the screen, and what a large run costs: `python -m tests.benchmarks.pages`."""

import shutil
import statistics
import tempfile
import time

from playwright.sync_api import sync_playwright

from tests.run_pages.stories import busy, deliver, lately, refund
from tests.support.server import Server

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


def report_delays(name, delays):
    worst = statistics.quantiles(delays, n=20)[-1]
    print(f"Event to row, {name}: median {statistics.median(delays):.0f} ms, 95th percentile {worst:.0f} ms")


def measure(page, api):
    small = lately()
    refund(small)
    report_delays("a run of 7 to 47 handoffs", to_the_screen(page, deliver(api, small)))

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
    served, drawn, size, elements = map(statistics.median, zip(*loads[1:], strict=True))
    print(f"5,000 handoffs: served in {served:.0f} ms ({loads[0][0]:.0f} ms the first time), loaded in {drawn:.0f} ms")
    print(f"5,000 handoffs: {elements:,.0f} elements, {size / 1000:.0f} kB")
    report_delays("a run of 5,000 handoffs", to_the_screen(page, large, rounds=20))

    for length in (5_000, 5_000_000):
        agents = deliver(api, lately())
        packet = agents.hand_off(payload={"text": "x" * length})
        served, _, size, _ = load(page, f"/p/default/runs/{agents.run}/?packet={packet}")
        print(f"A payload of {length:,} bytes, opened: {size / 1000:.1f} kB, served in {served:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Server(folder).start()
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 960})
            page.goto(server.sign_in_link())
            measure(page, server.api())
        finally:
            server.kill()


if __name__ == "__main__":
    main()
