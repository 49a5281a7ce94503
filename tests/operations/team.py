"""A team's processes, senders that keep it under load, and what must hold whatever is done to it."""

import itertools
import json
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.benchmarks import traces
from tests.support import migrated
from tests.support.agents import Agents, Api
from tests.support.postgres import new_database
from tests.support.server import Server, eventually
from tests.support.services import Redis, Worker

METRICS = {"TRANSOM_METRICS_TOKEN": "let-prometheus-in"}


class Team:
    """Its processes share a database, a Redis and a key, and no folder."""

    def __init__(self, postgres, folder):
        self.folder, self.redis, self.database = folder, Redis().start(), new_database(postgres.url)
        self.environment = {"DATABASE_URL": self.database, "REDIS_URL": self.redis.url, **METRICS}
        self.environment["TRANSOM_SECRET_KEY"] = uuid.uuid4().hex * 2
        self.postgres, self.members = postgres, []

    def servers(self, count, empty=False, **environment):
        """They start at the same moment. With `empty`, they race to migrate."""
        if not empty:
            migrated.fill_database(self.postgres.url, self.database)
        folders = [self.folder / f"server-{len(self.members) + index}" for index in range(count)]
        for folder in folders:
            folder.mkdir()
        servers = [Server(folder, **self.environment | environment) for folder in folders]
        self.members += servers
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(Server.start, servers))

    def worker(self):
        self.members.append(Worker(self.members[0], self.folder / f"worker-{len(self.members)}"))
        return self.members[-1]

    def kill(self):
        for each in [*self.members, self.redis]:
            if hasattr(each, "process"):
                each.kill()


def through(server, api):
    """The same token, at another server."""
    return Api(server.http, api.token)


def metric(server, name, **labels):
    text = server.http.get("/metrics", headers={"Authorization": f"Bearer {METRICS['TRANSOM_METRICS_TOKEN']}"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return next((each.value for each in samples if each.name == name and labels.items() <= each.labels.items()), None)


def inbox_socket(server, signed_in_at=None, **options):
    """The socket of an open inbox page."""
    endpoint = signed_in_at or server
    with httpx.Client(trust_env=False, timeout=60) as browser:
        cookie = browser.get(endpoint.sign_in_link()).cookies["transom_session"]
    headers = {"Cookie": f"transom_session={cookie}", "Origin": server.url}
    url = f"ws://127.0.0.1:{server.port}/ws/p/default/inbox/"
    return lambda: connect(url, additional_headers=headers, proxy=None, max_size=None, open_timeout=60, **options)


def shows(socket, text):
    eventually(lambda: text in socket.recv(60))


class Load:
    """Senders over HTTP and sockets. Like a client, each sends a batch again, elsewhere, until it has a receipt."""

    def __init__(self, servers, api, padding=0, exporter=False):
        self.servers, self.api, self.padding = servers, api, padding
        self.receipted, self.put_off, self.wrong = [], Counter(), []
        self._stopping, self._goal = threading.Event(), 0
        self.exported, self.unanswered = [], None
        self._pool = ThreadPoolExecutor(5)
        self._senders = [self._pool.submit(self._keep_sending, index) for index in range(4)]
        self._senders += [self._pool.submit(self._keep_exporting)] if exporter else []

    def __enter__(self):
        self.progress()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        for sender in self._senders:
            sender.result()
        self._pool.shutdown()

    def progress(self, events=50):
        self._goal = len(self.receipted) + events
        traces_wanted = len(self.exported) + (len(self._senders) > 4)
        eventually(lambda: len(self.receipted) >= self._goal and len(self.exported) >= traces_wanted)

    def _pause(self):
        """Full speed around each `progress`. Kept up all along, it would starve the processes that a test waits for."""
        return 0.15 if len(self.receipted) < self._goal + 200 else 1

    def _keep_sending(self, index):
        servers = itertools.islice(itertools.cycle(self.servers), index // 2, None)
        with httpx.Client(headers=self.api.headers, timeout=60, trust_env=False) as http:
            for _ in range(5_000):
                story = Agents()
                for _ in range(3):
                    key = uuid.uuid4().hex
                    story.work(story.hand_off(idempotencyKey=key, payload="x" * self.padding, ackTimeoutMs=0))
                while not self._stopping.wait(self._pause()):
                    server = next(servers)
                    if (
                        self._by_socket(server, story.events)
                        if index % 2
                        else self._by_http(http, server, story.events)
                    ):
                        self.receipted += [each["eventId"] for each in story.events]
                        break
                else:
                    return

    def _keep_exporting(self):
        servers = itertools.cycle(self.servers)
        with httpx.Client(timeout=60, trust_env=False) as http:
            while not self._stopping.wait(self._pause()):
                self.unanswered = self.unanswered or list(traces.delegating(3))
                try:
                    self.export(Api(http, self.api.token), next(servers))
                except httpx.TransportError:
                    self.put_off["unreachable"] += 1

    def export(self, api, server):
        body = traces.request_of(self.unanswered).SerializeToString()
        reply = api.client.post(f"{server.url}/v1/traces", content=body, headers=api.headers | traces.PROTOBUF)
        if reply.status_code == 503 and reply.headers.get("Retry-After"):
            self.put_off["503"] += 1
        elif (reply.status_code, reply.content) == (200, b""):
            self.exported.append(self.unanswered[0].trace_id.hex())
            self.unanswered = None
        else:
            self.wrong.append(reply.content)

    def _by_http(self, http, server, events):
        try:
            reply = http.post(f"{server.url}/api/v1/events", json=events)
        except httpx.TransportError:
            self.put_off["unreachable"] += 1
            return False
        if reply.status_code == 503 and reply.headers.get("Retry-After"):
            self.put_off["503"] += 1
            return False
        return self._is_receipt(reply.json() if reply.status_code == 200 else {"text": reply.text}, events)

    def _by_socket(self, server, events):
        try:
            with server.socket(self.api) as socket:
                socket.send(json.dumps(events))
                answer = json.loads(socket.recv(60))
        except (OSError, WebSocketException):
            self.put_off["unreachable"] += 1
            return False
        if answer.get("retryAfter"):
            self.put_off["frame"] += 1
            return False
        return self._is_receipt(answer, events)

    def _is_receipt(self, answer, events):
        if answer.get("accepted", 0) + answer.get("duplicates", 0) != len(events):
            self.wrong.append(answer)
        return "accepted" in answer


class Follower:
    """Reads the log as it grows, never looking back."""

    def __init__(self, api):
        self.api, self.events = api, []

    def read_on(self):
        cursor = self.events[-1]["seq"] if self.events else 0
        page = self.api.read(f"events?limit=1000&cursor={cursor}")
        self.events += page["items"]
        return page["items"]


def state(api):
    """The runs and escalations, and the packets of some runs from all over the log."""
    runs = api.items("runs")
    some = runs[:: max(1, len(runs) // 10)]
    return runs, api.items("escalations"), [api.items(f"runs/{run['runId']}/packets") for run in some]


def assert_nothing_lost(server, load):
    api = through(server, load.api)
    eventually(lambda: server.http.get("/healthz").status_code == 200)
    eventually(lambda: load.unanswered is None or load.export(api, server))
    shown = {run["runId"]: (run["finished"], run["counts"]["packets"]) for run in api.items("runs")}
    assert [each for each in load.exported if shown.get(each) != (True, 4)] == []
    log = api.items("events")
    stored = Counter(event["eventId"] for event in log)
    assert load.wrong == []
    assert [each for each in load.receipted if stored[each] != 1] == []
    assert [event["seq"] for event in log] == list(range(1, len(log) + 1))
    before = state(api)
    server.run("rebuild")
    assert state(api) == before


def patiently(request):
    """The first reply that does not ask to try again."""
    give_up = time.monotonic() + 90
    while (reply := request()).status_code == 503:
        assert reply.headers["Retry-After"]
        assert time.monotonic() < give_up
        time.sleep(0.1)
    return reply
