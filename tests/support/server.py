"""A real `transom serve` on loopback, with a data folder of its own."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from functools import cache
from pathlib import Path

import httpx
from django.apps import apps
from websockets.sync.client import connect

from tests.support import commands, forked, migrated, postgres
from tests.support.agents import Api

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "manage.py")]
PATIENCE = 120
"""Seconds to wait for what must happen. It only ends a test that has failed, so it allows for a loaded machine."""


def free_port():
    """A connection that has just ended on it keeps it from being given to another worker before a server has it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def eventually(check, seconds=PATIENCE):
    """The first truthy result of `check`."""
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        # Asking at full speed all through a long wait would slow down what is waited for.
        time.sleep(min(0.02 + waited / 20, 0.25))
    return result


class Server:
    def __init__(self, folder, **environment):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / f"server-{self.port}.log"
        self.environment = {**os.environ, "TRANSOM_DATA_DIR": str(self.folder / "data"), **environment}
        self._postgres = None if "DATABASE_URL" in environment else os.environ.get("DATABASE_URL")
        if self._postgres:
            self.environment["DATABASE_URL"] = postgres.new_database(self._postgres)
        self.command = COMMAND
        # A fork starts sooner. But a benchmark must measure a fresh process, and only that reads these variables.
        read_at_start = any(name.startswith(("PYTHON", "MALLOC", "LC_")) for name in environment)
        self.forks = "PYTEST_CURRENT_TEST" in os.environ and not read_at_start
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)
        self.api = cache(self._api)

    def start(self, *arguments, empty=False):
        """A new server is handed a migrated database. With `empty`, it has to make its own."""
        if not empty:
            self._fill_database()
        with self.log.open("a") as log:
            self.process = self.launch(["serve", "--port", str(self.port), *arguments], log, log)
        eventually(self._is_ready)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def run(self, *words, check=True):
        """Run a command against the same data."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            status = self.launch(words, stdout, stderr).wait()
            stdout.seek(0)
            stderr.seek(0)
            done = subprocess.CompletedProcess(words, status, stdout.read(), stderr.read())
        assert not check or done.returncode == 0, done.stderr
        return done

    def restore(self, backup):
        """Into a database that is migrated already, which only a backup of today's tables fits."""
        self._fill_database()
        self.run("restore", str(backup))

    def launch(self, words, stdout, stderr, **environment):
        environment = self.environment | environment
        if self.forks and self.command == COMMAND:
            return forked.Forked(words, environment, stdout, stderr)
        return subprocess.Popen([*self.command, *words], env=environment, stdout=stdout, stderr=stderr)

    def _api(self, role="agent", project="default"):
        return Api(self.http, self._ask("token", "create", "--project", project, "--role", role, "--name", role))

    def new_project(self):
        """The name of an empty project, and an admin's Api for it."""
        name = f"project-{uuid.uuid4().hex[:6]}"
        return name, self.api("admin", name)

    def socket(self, api, **options):
        url = f"ws://127.0.0.1:{self.port}/ws/v1/events"
        return connect(url, additional_headers=api.headers, max_size=None, proxy=None, open_timeout=PATIENCE, **options)

    def sign_in_link(self, *username):
        return self.url + "/sign-in/" + self._ask("login-link", *username).split("/sign-in/")[1]

    @property
    def _data(self):
        return Path(self.environment["TRANSOM_DATA_DIR"])

    def _fill_database(self):
        if self._postgres:
            migrated.fill_database(self._postgres, self.environment["DATABASE_URL"])
        elif not self.environment.get("DATABASE_URL"):
            migrated.fill_folder(self._data)

    def _ask(self, *words):
        """What a command prints. Scripts, which have not set Django up, and unmigrated data need the real one."""
        if apps.ready and hasattr(self, "process"):
            return commands.output_of(words, self._data, self.environment.get("DATABASE_URL")).strip()
        return self.run(*words).stdout.strip()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx.TransportError:
            return False
