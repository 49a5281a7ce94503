"""Play the demo and redraw the manual's pictures in docs/images: `make screenshot`."""

import io
import shutil
import tempfile

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.server import ROOT, Server, eventually

FOLDER = ROOT / "docs/images"
DEMO = "/p/demo/"
RUN = f"{DEMO}runs/refund-88213/"


def draw(page, name, height, width=1280):
    page.set_viewport_size({"width": width, "height": height})
    page.mouse.move(0, 0)
    page.wait_for_timeout(1500)  # Approve is disabled for a moment after its card appears or moves.
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize().save(path := FOLDER / f"{name}.png", optimize=True)
    print(f"{path.relative_to(ROOT)}: {path.stat().st_size // 1000} kB")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def draw_the_live_run(page):
    page.goto(RUN)
    for delivery in ("rejected", "unacknowledged"):
        page.wait_for_selector(f"tr[data-delivery={delivery}]", timeout=120_000)
    page.reload()
    page.wait_for_selector("[data-live=live]")
    draw(page, "run", 1120, width=1720)
    for name, path in (("runs", ""), ("inbox", "inbox/")):
        page.goto(DEMO + path)
        draw(page, name, 800)
    page.goto(f"{DEMO}routes/")
    draw(page, "routes", 1150, width=1440)


def draw_the_problem(page):
    page.goto(f"{DEMO}problems/")
    draw(page, "problems", 400)
    page.get_by_role("link", name="refund.amount is text").click()
    draw(page, "problem", 900)
    page.goto(f"{DEMO}packets/88213-policy/")
    draw(page, "packet", 1190)


def draw_the_post_mortem(page):
    page.goto(RUN)
    press(page, "Start a post-mortem")
    page.get_by_text("Write the cause").click()
    page.get_by_label("Cause, in Markdown").fill("The scout answered from memory, and cited no clause of the policy.")
    press(page, "Save the cause")
    page.wait_for_selector("#cause-shown p")
    page.get_by_label("New action").fill("Require evidence on policy answers")
    press(page, "Add action")
    page.get_by_role("checkbox", name="Require evidence on policy answers").wait_for()
    page.goto(f"{RUN}post-mortem/")
    draw(page, "post-mortem", 900)


def draw_the_settings(page, server):
    page.goto(f"{DEMO}settings/approval-rules/")
    for label, value in (("Name", "large-refunds"), ("Field", "amount"), ("Is over", "500")):
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Add the rule")
    page.wait_for_selector("[data-rule]")
    page.goto(f"{DEMO}settings/notifications/")
    page.get_by_label("Name", exact=True).fill("Support team")
    page.get_by_label("Signed webhook").check()
    page.get_by_label("URL", exact=True).fill(f"{server.url}/hooks/support")
    press(page, "Add the rule")
    page.get_by_text("Support team").first.wait_for()
    for name, path, height in (
        ("contracts", "contracts/", 760),
        ("approval-rules", "settings/approval-rules/", 760),
        ("notifications", "settings/notifications/", 860),
        ("import", "import/", 760),
        ("connect", "connect/langgraph/", 860),
    ):
        page.goto(DEMO + path)
        draw(page, name, height)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        server = Server(folder, TRANSOM_NOTIFY_PRIVATE_ADDRESSES="true").start("--demo")
        try:
            page = browser.new_page(base_url=server.url)
            page.goto(server.sign_in_link())
            draw_the_live_run(page)
            admin = server.api("admin", "demo")
            eventually(lambda: len(admin.items("problems")) == 2)
            draw_the_problem(page)
            draw_the_post_mortem(page)
            draw_the_settings(page, server)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
