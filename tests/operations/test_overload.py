"""Limits and floods under the real server, whose memory is watched."""

import base64
import contextlib
import gzip
import json
import os
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData
from websockets.frames import Frame, Opcode

from tests.operations.team import METRICS
from tests.support.agents import Agents
from tests.support.server import Server, eventually

MIB = 1024 * 1024

pytestmark = [
    pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="memory is read from Linux's /proc"),
    pytest.mark.database_independent,
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # As in the image. Otherwise glibc keeps freed memory by thread, and the peak depends on which thread ran what.
    started = Server(tmp_path_factory.mktemp("overload"), MALLOC_ARENA_MAX="2", **METRICS).start()
    Agents(started.api("admin")).hand_off()
    yield started
    started.kill()


@pytest.fixture
def api(server):
    return server.api("admin")


@contextlib.contextmanager
def growing_less_than(mebibytes, server):
    """The peak counts, not what is left at the end."""
    folder = Path(f"/proc/{server.process.pid}")

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", (folder / "status").read_text())[1]) / 1024

    (folder / "clear_refs").write_text("5")
    before = peak()
    yield
    print(f"The peak grew by {peak() - before:.0f} MiB.")
    assert peak() - before < mebibytes


def message(size, story=None):
    return (story or Agents()).event("message.posted", actor="coder", text="x" * size)


def opened(server, api, request, *headers):
    """A bare connection, which reads only when told to."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    connection.settimeout(90)
    connection.connect(("127.0.0.1", server.port))
    lines = [f"{request} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {api.token}", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode())
    return connection


def opened_socket(server, api):
    key = f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}"
    upgrade = ["Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13", key]
    connection = opened(server, api, "GET /ws/v1/events", *upgrade)
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    return connection


def send_until_held_back(connection, data, most):
    """How many bytes the server and the kernel took."""
    connection.settimeout(3)
    sent = 0
    with contextlib.suppress(TimeoutError, ConnectionError):
        while sent < most:
            connection.sendall(data)
            sent += len(data)
    return sent


def names(setting, refusal):
    return refusal["code"] == "limit_exceeded" and setting in refusal["message"]


def test_an_oversized_body_is_refused_and_never_held(server, api):
    with growing_less_than(15, server):
        reply = api.post("events", b" " * (60 * MIB))

    assert reply.status_code == 413
    assert names("TRANSOM_MAX_REQUEST_BYTES", reply.json())


@pytest.mark.parametrize("content_type", ["application/x-protobuf", "application/json"])
def test_an_early_refusal_of_traces_is_in_their_encoding(server, api, content_type):
    headers = (f"Content-Length: {64 * MIB + 1}", f"Content-Type: {content_type}", "Expect: 100-continue")
    with opened(server, api, "POST /v1/traces", *headers) as connection:
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")

    assert head.startswith(b"HTTP/1.1 413") and content_type.encode() in head
    assert "64 MiB" in (json.loads(body)["message"] if "json" in content_type else Status.FromString(body).message)


@pytest.mark.database
def test_the_largest_batch_that_an_exporter_sends_is_kept_whole(server, api):
    conversation = json.dumps([{"role": "user", "parts": [{"type": "blob", "content": "A" * 21 * MIB}]}])
    attributes = [{"key": "gen_ai.input.messages", "value": {"string_value": conversation}}]
    spans = [{"trace_id": os.urandom(16), "span_id": os.urandom(8), "attributes": attributes} for _ in range(3)]
    body = TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()
    headers = api.headers | {"Content-Type": "application/x-protobuf"}

    with growing_less_than(400, server):
        reply = server.http.post("/v1/traces", content=body, headers=headers, timeout=120)

    assert (reply.status_code, reply.content) == (200, b"")


def test_an_endless_body_is_cut_off(server, api):
    with growing_less_than(15, server), opened(server, api, "POST /api/v1/events", "Transfer-Encoding: chunked") as out:
        sent = send_until_held_back(out, b"100000\r\n" + b" " * MIB + b"\r\n", 300 * MIB)

    assert sent < 100 * MIB


def test_a_client_that_asks_first_is_refused_before_it_sends_an_oversized_file(server, api):
    headers = (f"Content-Length: {512 * MIB + 1}", "Expect: 100-continue")
    with opened(server, api, "POST /api/v1/imports?filename=huge", *headers) as connection:
        reply = connection.makefile("rb").read()

    assert reply.startswith(b"HTTP/1.1 413")
    assert b"TRANSOM_MAX_IMPORT_BYTES" in reply


@pytest.mark.database
def test_a_file_may_be_larger_than_a_request_and_is_not_held_whole(server, api):
    story = Agents()
    lines = (json.dumps(message(100_000, story)).encode() + b"\n" for _ in range(1_200))

    with growing_less_than(70, server):
        reply = server.http.post("/api/v1/imports?filename=long.jsonl", content=lines, headers=api.headers, timeout=300)

    assert reply.json()["accepted"] == 1_200


def test_a_gzip_bomb_is_not_inflated_past_the_limit(server, api):
    bomb = gzip.compress(b" " * (20 * MIB)) * 25
    with growing_less_than(120, server), ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: api.post("events", bomb, {"Content-Encoding": "gzip"}), range(8)))

    assert {each.status_code for each in replies} <= {413, 429}
    assert any(names("TRANSOM_MAX_REQUEST_BYTES", each.json()) for each in replies)


@pytest.mark.database
def test_items_at_a_limit_are_stored_and_those_past_it_cost_their_neighbours_nothing(api):
    def nested(levels):
        return Agents().event("custom", deep=json.loads("[" * (levels - 2) + "]" * (levels - 2)))

    receipt = api.post("events", [message(8 * MIB - 1000), message(8 * MIB), nested(100), nested(101)]).json()

    assert (receipt["accepted"], [each["index"] for each in receipt["refused"]]) == (2, [1, 3])
    assert names("TRANSOM_MAX_ITEM_BYTES", receipt["refused"][0])
    assert names("TRANSOM_MAX_NESTING", receipt["refused"][1])
    assert names("TRANSOM_MAX_NESTING", api.post("events", b"[" * MIB).json())


@pytest.mark.database
def test_ten_thousand_items_are_taken_and_one_more_is_not(api):
    items = [message(1)] * 10_000

    assert api.post("events", items).json() == {"accepted": 1, "duplicates": 9_999, "refused": []}
    assert names("TRANSOM_MAX_REQUEST_ITEMS", api.post("events", [*items, message(1)]).json())


def test_the_costliest_bodies_are_parsed_one_at_a_time_at_either_endpoint(server, api):
    # Each takes some 25 times its size to parse.
    body = b"[" + b"{}," * (7 * MIB) + b"{}]"

    def by_socket():
        with server.socket(api) as agent:
            agent.send(body)
            return json.loads(agent.recv(120))

    with growing_less_than(850, server), ThreadPoolExecutor() as pool:
        sent = [pool.submit(by_socket), pool.submit(by_socket), pool.submit(lambda: api.post("events", body).json())]
        answers = [each.result() for each in sent]

    assert all(names("TRANSOM_MAX_REQUEST_ITEMS", each) or each["code"] == "overloaded" for each in answers)


def test_an_oversized_frame_gets_an_error_and_the_socket_stays_open(server, api):
    with server.socket(api) as agent:
        with growing_less_than(50, server):
            agent.send(b" " * MIB for _ in range(150))
            assert names("TRANSOM_MAX_REQUEST_BYTES", json.loads(agent.recv(90)))
            agent.send(b" " * (100 * MIB))
            assert names("TRANSOM_MAX_REQUEST_BYTES", json.loads(agent.recv(90)))

        agent.send(json.dumps([message(7 * MIB) for _ in range(4)]))

        assert json.loads(agent.recv(90))["accepted"] == 4


def test_a_sender_that_never_reads_its_receipts_is_held_back(server, api):
    frame = Frame(Opcode.TEXT, json.dumps({"id": "x" * 30_000, "events": [message(10)]}).encode()).serialize(mask=True)

    with growing_less_than(25, server), opened_socket(server, api) as connection:
        assert send_until_held_back(connection, frame, 300 * MIB) < 100 * MIB


def test_readers_that_stall_cost_little(server, api):
    story = Agents(api)
    for _ in range(6):
        api.post("events", [message(100_000, story) for _ in range(100)])
    with growing_less_than(130, server), contextlib.ExitStack() as stack:
        readers = [stack.enter_context(opened(server, api, f"GET /api/v1/runs/{story.run}/export")) for _ in range(3)]
        assert all(each.recv(12) == b"HTTP/1.1 200" for each in readers)
        time.sleep(4)

        assert api.get("runs").status_code == 200


@pytest.mark.database
def test_many_large_requests_at_once_take_turns_and_another_project_still_gets_its_approvals(server, api):
    _, other = server.new_project()
    body = json.dumps([message(MIB) for _ in range(12)]).encode()

    with growing_less_than(250, server), ThreadPoolExecutor(20) as pool:
        flood = [pool.submit(api.post, "events", body) for _ in range(20)]
        eventually(lambda: any(each.done() for each in flood))
        assert other.decide(Agents(other).escalate(), "approve").status_code == 200
        assert not all(each.done() for each in flood)

    assert {each.result().status_code for each in flood} <= {200, 429}
    assert all(each.result().status_code == 200 or each.result().headers["Retry-After"] for each in flood)


def test_frames_wait_on_disk_and_an_idle_socket_keeps_nothing_of_its_last(server, api):
    frame = json.dumps([message(6 * MIB)] * 2)

    def send(agent):
        agent.send(frame)
        return json.loads(agent.recv(120))

    with growing_less_than(170, server), contextlib.ExitStack() as stack, ThreadPoolExecutor(12) as pool:
        receipts = list(pool.map(send, [stack.enter_context(server.socket(api)) for _ in range(12)]))

    assert sum(each["accepted"] + each["duplicates"] for each in receipts) == 24
