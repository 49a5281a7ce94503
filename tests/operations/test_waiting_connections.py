"""Polls and pings that the connection answers itself, byte by byte."""

import json
import signal
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress
from http.client import parse_headers

import pytest
from websockets.frames import Frame, Opcode

from tests.operations.team import metric
from tests.support.agents import Agents
from tests.support.crowd import Crowd
from tests.support.server import PATIENCE, Server

IMPATIENT = """
import django, os
os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
django.setup()
from dashboard import cli
from dashboard.server import bounded_socket, daphne_limits
bounded_socket._QUIET_SECONDS, bounded_socket._PONG_SECONDS, daphne_limits._CHECK_SECONDS = 0.2, 1, 0.1
daphne_limits._Factory.timeOut = property(lambda self: 5, lambda self, seconds: None)
cli.main()
"""


class Wire:
    def __init__(self, server, connection, incoming):
        self.server, self.connection, self.incoming = server, connection, incoming

    def send(self, *pieces):
        """The server has read each before it is sent the next."""
        for each in pieces:
            self.connection.sendall(each)
            assert self.server.http.get("/healthz").status_code == 200

    def reply(self):
        status, self.headers = int(self.incoming.readline().split()[1]), parse_headers(self.incoming)
        body = self.incoming.read(int(self.headers.get("Content-Length", 0)))
        return status, json.loads(body) if body else None

    def view(self):
        status, view = self.reply()
        assert status == 200
        return view["escalationId"], view["state"]

    def upgrade(self, api):
        lines = ["Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13"]
        self.send(head(api, "GET /ws/v1/events", *lines, f"Sec-WebSocket-Key: {'A' * 22}=="))
        assert self.reply() == (101, None)

    def frame(self):
        kind, length = self.incoming.read(2)
        return Opcode(kind & 15), self.incoming.read(int.from_bytes(self.incoming.read(2)) if length == 126 else length)

    def has_ended(self):
        return self.incoming.read() == b""


@contextmanager
def connected(server):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as made, made.makefile("rb") as incoming:
        yield Wire(server, made, incoming)


def head(api, request, *more, version="1.1"):
    lines = [f"{request} HTTP/{version}", "Host: localhost", f"Authorization: Bearer {api.token}", *more, "", ""]
    return "\r\n".join(lines).encode()


def poll(api, escalation, *more, wait=60, version="1.1"):
    return head(api, f"GET /api/v1/escalations/{escalation}?wait={wait}", *more, version=version)


def masked(opcode, payload, **options):
    return Frame(opcode, payload, **options).serialize(mask=True)


@pytest.fixture
def admin(server):
    return server.new_project()[1]


@pytest.fixture
def wire(server):
    with connected(server) as made:
        yield made


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("impatient"))
    server.command = [sys.executable, "-c", IMPATIENT]
    server.http.headers["Connection"] = "close"
    yield server.start()
    server.kill()


def test_a_connection_that_a_proxy_shares_has_each_poll_checked_by_its_own_token(server, admin, wire):
    escalation, stranger = Agents(admin).escalate(), server.new_project()[1]

    for api, status in [(admin, 200), (stranger, 404), (admin, 200)]:
        wire.send(poll(api, escalation, wait=0.01))
        assert wire.reply()[0] == status
        wire.send(head(api, "GET /api/v1/escalations"))
        assert len(wire.reply()[1]["items"]) == (api is admin)


@pytest.mark.parametrize("together", [True, False])
def test_pipelined_requests_are_answered_in_order(admin, wire, together):
    first, second = Agents(admin).escalate(), Agents(admin).escalate()
    requests = [poll(admin, first), poll(admin, second, wait=0), head(admin, "GET /api/v1/runs/no"), poll(admin, first)]

    wire.send(*[b"".join(requests)] if together else requests)
    admin.decide(first, "approve")

    assert [wire.view(), wire.view()] == [(first, "approved"), (second, "open")]
    assert wire.reply()[0] == 404
    assert wire.view() == (first, "approved")


def test_a_poll_that_comes_in_pieces_is_answered(admin, wire):
    escalation = Agents(admin).escalate()
    whole = poll(admin, escalation, wait=0)

    for cut in (0, 2, whole.index(b"Host"), len(whole) - 2):
        wire.send(whole[:cut], whole[cut:])
        assert wire.view() == (escalation, "open")


@pytest.mark.parametrize("request_line", ["POST /api/v1/events", "GET /api/v1/escalations/none?wait=0"])
def test_a_body_that_looks_like_a_poll_is_a_body(admin, wire, request_line):
    inner, after = Agents(admin).escalate(), Agents(admin).escalate()
    body = poll(admin, inner, wait=0)

    wire.send(head(admin, request_line, f"Content-Length: {len(body)}"), body, poll(admin, after, wait=0))

    assert wire.reply()[0] in (400, 404)
    assert wire.view() == (after, "open")


@pytest.mark.parametrize("line", ["No colon", "A b: c", "A: \0"])
def test_a_poll_with_a_broken_header_is_refused(admin, wire, line):
    wire.send(poll(admin, Agents(admin).escalate(), line))
    assert wire.reply()[0] == 400


@pytest.mark.parametrize(("version", "lines"), [("1.0", []), ("1.1", ["Connection: Close"])])
def test_a_connection_that_is_not_to_be_kept_ends_after_the_whole_reply(admin, wire, version, lines):
    proposal = {"text": "x" * 200_000}
    escalation = Agents(admin).escalate(proposal=proposal)

    wire.send(poll(admin, escalation, *lines, wait=0.01, version=version))

    assert wire.reply()[1]["proposal"] == proposal
    assert wire.headers["Connection"] == "close"
    assert wire.has_ended()


def test_replies_that_are_read_late_come_whole_and_in_order(admin, wire):
    ids = [Agents(admin).escalate(proposal={"text": "x" * 200_000}) for _ in range(2)] * 30

    wire.send(*(poll(admin, each, wait=0) for each in ids))

    assert [wire.view()[0] for _ in ids] == ids


def test_a_poll_that_hangs_up_with_a_request_behind_it_collects_nothing(server):
    name, approver = server.new_project()
    agent = server.api("agent", name)
    left, stayed = Agents(agent).escalate(), Agents(agent).escalate()
    with connected(server) as leaving, connected(server) as staying:
        leaving.send(poll(agent, left), poll(agent, left))
        leaving.connection.shutdown(socket.SHUT_WR)
        assert leaving.has_ended()
        staying.send(poll(agent, stayed))
        for each in (left, stayed):
            approver.decide(each, "approve")
        assert staying.view() == (stayed, "approved")

    assert [approver.read(f"escalations/{each}")["collected"] for each in (left, stayed)] == [False, True]


def test_polls_are_counted_and_a_token_that_is_revoked_between_two_gets_no_more(alone):
    server = alone()
    api = server.api("agent")
    escalation = Agents(api).escalate()
    with connected(server) as wire, connected(server) as other:
        other.send(poll(api, escalation))
        wire.send(poll(api, escalation, wait=0.01))
        assert wire.view() == (escalation, "open")
        change(server, "UPDATE handoffs_token SET revoked_at = created_at")
        wire.send(poll(api, escalation, wait=0.01))
        assert wire.reply()[0] == other.reply()[0] == 401

    route = "/api/v1/escalations/<id:escalation_id>"
    assert [metric(server, "transom_requests_total", route=route, status=each) for each in ("200", "401")] == [1, 2]


def test_a_shutdown_tells_a_poll_to_come_back(alone):
    server = alone()
    api = server.api("agent")
    escalation = Agents(api).escalate()
    with connected(server) as wire:
        wire.send(poll(api, escalation))
        server.process.send_signal(signal.SIGTERM)

        assert (wire.reply()[0], wire.headers["Retry-After"]) == (503, "1")
        assert wire.has_ended()
    assert server.process.wait(PATIENCE) == 0


def test_changes_that_nobody_announced_are_found_among_many_that_stay_open(alone):
    server = alone()
    api = server.api("agent")
    ids = Crowd(server, api).escalate(300)
    with connected(server) as wire:
        wire.upgrade(api)
        wire.send(masked(Opcode.TEXT, json.dumps({"watch": ids}).encode()))
        # The second was known to be open when the first was found.
        for each in ids[:2]:
            change(server, f"UPDATE escalation SET status = 'withdrawn' WHERE escalation_id = '{each}'")
            while (frame := wire.frame())[0] == Opcode.PING:
                wire.send(masked(Opcode.PONG, b""))
            assert json.loads(frame[1])["escalationId"] == each


def change(server, statement):
    with closing(sqlite3.connect(server.folder / "data/transom.sqlite3", timeout=PATIENCE)) as database, database:
        database.execute(statement)


def test_a_connection_is_closed_when_it_is_idle_and_not_while_it_polls(impatient):
    api = impatient.api("agent")
    escalation = Agents(api).escalate()
    with connected(impatient) as idle, connected(impatient) as unfinished, connected(impatient) as polling:
        polling.send(poll(api, escalation, wait=0))
        polling.view()
        polling.send(poll(api, escalation))
        for each in (idle, unfinished):
            each.send(poll(api, escalation, wait=0))
            each.view()
        unfinished.send(b"GET /")

        assert idle.has_ended()
        assert unfinished.has_ended()
        impatient.api("admin").decide(escalation, "approve")
        assert polling.view() == (escalation, "approved")


def test_a_ping_gets_its_payload_back_however_it_comes(admin, wire):
    wire.upgrade(admin)

    for payload in (b"", b"abcde", bytes(range(125))):
        ping = masked(Opcode.PING, payload)
        wire.send(ping, masked(Opcode.PONG, payload), ping + ping, ping[:3], ping[3:])
        assert [wire.frame() for _ in range(4)] == [(Opcode.PONG, payload)] * 4


def test_bytes_within_a_frame_that_look_like_a_ping_are_not_one(admin, wire):
    inner = masked(Opcode.PING, b"inner")
    wire.upgrade(admin)

    wire.send(bytes([0x82, 0x80 | len(inner), 0, 0, 0, 0]), inner)

    kind, payload = wire.frame()
    assert (kind, json.loads(payload)["type"]) == (Opcode.TEXT, "error")


def test_a_quiet_socket_is_pinged_and_is_cut_off_once_it_does_not_answer(impatient):
    api = impatient.api("agent")
    with connected(impatient) as wire:
        wire.upgrade(api)
        assert wire.frame() == (Opcode.PING, b"")

        with suppress(ConnectionResetError):
            assert wire.has_ended()
