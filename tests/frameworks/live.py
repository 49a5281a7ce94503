"""A real Transom, and what it shows of an app."""

import contextlib
import os
import shlex
import socket
import subprocess
import time
from dataclasses import dataclass
from urllib.parse import quote

import httpx
from apps import App

MAKE_TOKENS = """
from uuid import uuid4
from django.core.management import call_command
for _ in range(12):
    call_command("token", "create", "--project", f"apps-{uuid4().hex[:8]}", "--role", "agent", "--name", "apps")
"""


@dataclass
class Shown:
    runs: list[dict]
    packets: list[dict]

    @property
    def lines(self):
        return [line for line, _ in self.lines_and_bases]

    @property
    def lines_and_bases(self):
        by_id = {packet["packetId"]: packet for packet in self.packets}
        return sorted((line(each, by_id.get(each.get("parentPacketId"))), each["basis"]) for each in self.packets)

    @property
    def tokens(self):
        usages = [run.get("usage") or {} for run in self.runs]
        return [sum(usage.get(side) or 0 for usage in usages) for side in ("inputTokens", "outputTokens")]

    @property
    def first_breaks(self):
        return ["{agent} {side}".format(**run["firstBreak"]) for run in self.runs if run["firstBreak"]]

    @property
    def findings(self):
        return [each["code"] for packet in self.packets for each in packet["findings"]]


def line(packet, parent):
    arrow = "=>" if parent and parent["target"] == packet["source"] else "->"
    state = packet["status"] if packet["delivery"] == "acknowledged" else packet["delivery"]
    return f"{packet['source']} {arrow} {packet['target']}: {state}".removesuffix(": completed")


class Transom:
    def __init__(self, folder):
        self.command = shlex.split(os.environ.get("TRANSOM", "transom"))
        self.variables = os.environ | {"TRANSOM_DATA_DIR": str(folder)}
        self.tokens = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def client(self, **headers):
        url = f"http://127.0.0.1:{self.port}"
        return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)

    def new_token(self):
        """An agent's, in a new project. They are made in bulk, as each command takes a second to start."""
        if not self.tokens:
            command = [*self.command, "shell", "--no-imports", "-c", MAKE_TOKENS]
            self.tokens = subprocess.check_output(command, env=self.variables, text=True).split()
        return self.tokens.pop()

    @contextlib.contextmanager
    def serving(self):
        server = subprocess.Popen([*self.command, "serve", "--port", str(self.port)], env=self.variables)
        try:
            deadline = time.monotonic() + 120
            while not self.is_up():
                assert server.poll() is None and time.monotonic() < deadline, "Transom did not start"
                time.sleep(0.2)
            yield self
        finally:
            server.terminate()
            server.wait()

    def is_up(self):
        with contextlib.suppress(httpx.TransportError), self.client() as client:
            return client.get("/healthz").is_success
        return False

    @contextlib.contextmanager
    def watching(self, framework, setting):
        """Gives a function that plays a story, in a new project, and returns its outcome and what is shown."""
        token, statuses = self.new_token(), []

        def forward(body):
            headers = {"Content-Type": "application/x-protobuf"}
            statuses.append(client.post("/v1/traces", content=body, headers=headers).status_code)

        def get(path, **query):
            return client.get(f"/api/v1/{path}", params=query).raise_for_status().json()

        def runs():
            return {f"runs/{quote(run['runId'], safe='')}" for run in get("runs", limit=1000)["items"]}

        def play(story, *arguments):
            earlier = runs()
            statuses.clear()
            outcome = app.play(story, *arguments)
            assert set(statuses) == {200}, outcome.error
            new = sorted(runs() - earlier)
            packets = [packet for run in new for packet in get(f"{run}/packets", limit=1000)["items"]]
            return outcome, Shown([get(run) for run in new], packets)

        with self.client(Authorization=f"Bearer {token}") as client, App(framework, setting, forward) as app:
            yield play
