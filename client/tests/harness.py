"""A real Transom in a subprocess, a person at its inbox, and a relay that can cut the line between."""

import math
import os
import re
import shlex
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from urllib.parse import quote

import httpx

from transom_client import TimedOut

COMMAND = shlex.split(os.environ.get("TRANSOM", "transom"))
PATIENCE = 180


def eventually(read):
    began = time.monotonic()
    while not (value := read()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, f"not within {PATIENCE} s"
        # Asking at full speed all through a long wait would slow down what is waited for.
        time.sleep(min(0.03 + waited / 10, 0.25))
    return value


def despite_load(call, *args):
    """For a client with a short `server_timeout`, at a step where the server is meant to answer."""

    def attempt():
        with suppress(TimedOut):
            return call(*args)

    return eventually(attempt)


def meanwhile(call, *args, **options):
    """Runs in a daemon thread, so that a failing test does not leave pytest waiting for a person."""
    future = Future()

    def work():
        try:
            future.set_result(call(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def codes(view):
    return {finding["code"] for finding in view["findings"]}


class Server:
    def __init__(self, folder):
        self.log = folder / "server.log"
        self.env = {**os.environ, "TRANSOM_DATA_DIR": str(folder / "data")}
        for name in ("DATABASE_URL", "REDIS_URL"):
            self.env.pop(name, None)
        # A connection that has just ended on the port keeps it from being given to another worker meanwhile.
        with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = cache(self._create_token)

    def start(self):
        with self.log.open("a") as log:
            command = [*COMMAND, "serve", "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, start_new_session=True)
        eventually(self._is_healthy)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def _is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", verify=False).is_success
        return False

    def _create_token(self, role, *more):
        command = [*COMMAND, "token", "create", "--project", "shop", "--role", role, "--name", role, *more]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, check=True).stdout.strip()


class Person:
    """Reads and decides through the API, as "admin"."""

    def __init__(self, server):
        headers = {"Authorization": f"Bearer {server.token('admin')}", "Connection": "close"}
        self.http = httpx.Client(base_url=f"{server.url}/api/v1/", headers=headers, timeout=PATIENCE)

    def read(self, kind, key):
        response = self.http.get(f"{kind}/{quote(key, safe='')}")
        return None if response.status_code == 404 else response.raise_for_status().json()

    def items(self, path, **params):
        page = self.http.get(path, params={"limit": 1000, **params}).raise_for_status().json()
        return page["items"] + (self.items(path, **{**params, "cursor": page["next"]}) if page["next"] else [])

    def packets(self, run_id):
        return self.items(f"runs/{quote(run_id, safe='')}/packets")

    def events(self, run_id, kind=None):
        return [e for e in self.items(f"runs/{quote(run_id, safe='')}/events") if kind in (None, e["event"])]

    def messages(self, run_id):
        return [event["details"]["text"] for event in self.events(run_id, "message.posted")]

    def inbox(self, run_id=None):
        return [item for item in self.items("escalations", state="open") if run_id in (None, item["runId"])]

    def asked(self, run_id, count=1):
        """The run's open questions, once there are this many."""
        return eventually(lambda: len(items := self.inbox(run_id)) == count and items)

    def decide(self, question, decision, **fields):
        path = f"escalations/{question['escalationId']}/decision"
        return self.http.post(path, json={"decision": decision, **fields})

    def answer(self, run_id, decision, **fields):
        [question] = self.asked(run_id)
        self.decide(question, decision, **fields).raise_for_status()
        return question

    def contract(self, name, **terms):
        self.http.put(f"contracts/{name}/1", json=terms).raise_for_status()
        return name


class Relay:
    """Passes TCP through to the server while `up`.

    With `swallow` set, it loses the replies on a connection that sends those bytes. With `limit` set, it hangs up on
    a connection that sends more than that, as a proxy does on a frame that is too large. `waits` are the seconds
    that each long poll asked for.
    """

    def __init__(self, port):
        self.up, self.swallow, self.swallowed = True, None, threading.Event()
        self.limit, self.waits = math.inf, []
        self._port, self._sockets = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        meanwhile(self._serve)

    def cut(self):
        self.up = False
        while self._sockets:
            with suppress(OSError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.swallow, self.up = None, True

    def _serve(self):
        while True:
            near, _ = self._listener.accept()
            if not self.up:
                near.close()
                continue
            far = socket.create_connection(("127.0.0.1", self._port))
            self._sockets += [near, far]
            deaf = threading.Event()
            meanwhile(self._pump, near, far, deaf, True)
            meanwhile(self._pump, far, near, deaf, False)

    def _pump(self, source, sink, deaf, outbound):
        passed = 0
        with suppress(OSError), source:
            while (data := source.recv(65536)) and (passed := passed + len(data)) < self.limit:
                self.waits += map(float, re.findall(rb"\?wait=([0-9.]+) HTTP", data))
                if outbound and self.swallow is not None and self.swallow in data:
                    deaf.set()
                if outbound or not deaf.is_set():
                    sink.sendall(data)
                else:
                    self.swallowed.set()
            sink.shutdown(socket.SHUT_RDWR)
