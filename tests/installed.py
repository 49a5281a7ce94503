"""Checks an installed `transom`, named by the TRANSOM variable: its pages, static files and demo work on their own."""

import os
import re
import tempfile

from tests.support.server import Server, eventually

with tempfile.TemporaryDirectory() as folder:
    server = Server(folder)
    server.command = [os.environ["TRANSOM"]]
    os.chdir(folder)
    server.start("--demo", empty=True)
    try:
        server.http.get(server.sign_in_link())
        eventually(lambda: "data-room" in server.http.get("/p/demo/runs/refund-88213/").text)
        assert "refund.amount is text" in server.http.get("/p/demo/problems/").text
        assets = set()
        for path in ("", "runs/refund-88213/", "inbox/", "routes/", "contracts/", "post-mortems/", "settings/"):
            page = server.http.get(f"/p/demo/{path}").raise_for_status()
            assets.update(re.findall(r'"(/static/[^"]+)"', page.text))
        assert any("htmx" in asset for asset in assets)
        for asset in assets:
            server.http.get(asset).raise_for_status()
    finally:
        server.kill()
print(f"The installed server works, with {len(assets)} static files.")
