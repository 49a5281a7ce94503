"""A real `transom serve` on loopback, with a data folder of its own."""

import os
import socket
import subprocess
import sys
import time
import uuid
from functools import cache
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.support import postgres
from tests.support.agents import Api

ROOT = Path(__file__).resolve().parents[2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=30):
    """The first truthy result of `check`. The limit only ends a test that has failed."""
    give_up = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.03)
    return result


class Server:
    def __init__(self, folder, **environment):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / f"server-{self.port}.log"
        self.environment = {**os.environ, "TRANSOM_DATA_DIR": str(self.folder / "data"), **environment}
        if os.environ.get("DATABASE_URL") and "DATABASE_URL" not in environment:
            self.environment["DATABASE_URL"] = postgres.new_database(os.environ["DATABASE_URL"])
        self.command = [sys.executable, str(ROOT / "manage.py")]
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False)
        self.api = cache(self._api)

    def start(self, *arguments):
        with self.log.open("a") as log:
            command = [*self.command, "serve", "--port", str(self.port), *arguments]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        eventually(self._is_ready, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, *words, check=True):
        """Run a command against the same data."""
        done = subprocess.run([*self.command, *words], env=self.environment, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def _api(self, role="agent", project="default"):
        token = self.run("token", "create", "--project", project, "--role", role, "--name", role).stdout.strip()
        return Api(self.http, token)

    def new_project(self):
        """The name of an empty project, and an admin's Api for it."""
        name = f"project-{uuid.uuid4().hex[:6]}"
        return name, self.api("admin", name)

    def socket(self, api):
        url = f"ws://127.0.0.1:{self.port}/ws/v1/events"
        return connect(url, additional_headers=api.headers, max_size=None, proxy=None, open_timeout=60)

    def sign_in_link(self, *username):
        return self.url + "/sign-in/" + self.run("login-link", *username).stdout.strip().split("/sign-in/")[1]

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx.TransportError:
            return False
