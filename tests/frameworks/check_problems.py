"""A real LangGraph app is healthy for 120 runs. Its next release is one problem, and one message."""

import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from apps import App
from live import Transom


@pytest.fixture
def webhook():
    heard = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}/", heard
        receiver.shutdown()


@pytest.fixture
def client(tmp_path, webhook, monkeypatch):
    """Of a Transom whose one rule has the triggers that a new rule is offered."""
    monkeypatch.setenv("TRANSOM_NOTIFY_PRIVATE_ADDRESSES", "true")
    with Transom(tmp_path).serving() as transom, transom.client() as client:

        def output_of(command):
            return subprocess.check_output(
                [*transom.command, *command.split()], env=transom.variables, text=True
            ).strip()

        client.get("/sign-in/" + output_of("login-link").partition("/sign-in/")[2])
        page = client.get(address := "/p/default/settings/notifications/").text
        rule = {
            "name": "Team",
            "channel": "webhook",
            "url": webhook[0],
            "triggers": re.findall(r'name="triggers" value="(.*?)"[^>]* checked', page),
            "csrfmiddlewaretoken": re.search(r'name="csrf-token" content="(\w+)"', page)[1],
        }
        client.post(address, data=rule)
        client.headers["Authorization"] = "Bearer " + output_of(
            "token create --project default --role agent --name desk"
        )
        yield client


def test_a_release_that_turns_a_number_into_text(client, webhook, monkeypatch):
    def get(path):
        return client.get(f"/api/v1/{path}").raise_for_status().json()["items"]

    def forward(body):
        client.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()

    def take_orders(release, count):
        monkeypatch.setenv("APP_RELEASE", release)
        with App("langgraph", "", forward) as app:
            return app.play("take_orders", count).returned

    assert take_orders("1.4.0", 120) == 120
    runs = get("runs?limit=1000")
    assert len(runs) == 120
    assert [each for run in runs for packet in get(f"runs/{run['runId']}/packets") for each in packet["findings"]] == []

    assert take_orders("1.5.0", 20) == 0
    give_up = time.monotonic() + 120
    while not (heard := webhook[1]) and time.monotonic() < give_up:
        time.sleep(0.2)
    # A second message would follow the last run by 10 s.
    time.sleep(12)

    (problem,) = get("problems")
    named = [problem[key] for key in ("path", "source", "target", "firstRelease", "count")]
    assert named == ["payload.order.total", "read_order", "price", "1.5.0", 20]
    assert len(get("runs?brokenBy=read_order")) == 20
    assert [(each["type"], each["data"]["items"][0]["title"]) for each in heard] == [
        ("problem.new", "order.total is text")
    ]
