"""Play the demo and write docs/run-page.png: `make screenshot`."""

import shutil
import tempfile

from playwright.sync_api import sync_playwright

from tests.support.server import ROOT, Server, eventually

PICTURE = ROOT / "docs" / "run-page.png"


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Server(folder).start("--demo")
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            size = {"width": 1720, "height": 1120}
            page = browser.new_page(base_url=server.url, viewport=size, device_scale_factor=1.5)
            page.goto(server.sign_in_link())
            api = server.api("viewer", "demo")
            (request,) = eventually(lambda: api.items("escalations?state=open"), 120)
            page.goto(f"/p/demo/runs/{request['runId']}/")
            for delivery in ("rejected", "unacknowledged"):
                page.wait_for_selector(f"tr[data-delivery={delivery}]")
            page.wait_for_selector(".traveller", state="detached")
            page.reload()
            page.wait_for_selector("[data-live=live]")
            page.wait_for_timeout(1500)  # Approve is disabled for a moment after its card appears or moves.
            page.screenshot(path=PICTURE)
        finally:
            server.kill()
    print(PICTURE.relative_to(ROOT))


if __name__ == "__main__":
    main()
