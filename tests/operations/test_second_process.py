"""A server that many traces reach starts a second process, and depends on it for nothing."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from handoffs.ingest import second_process
from handoffs.ingest.second_process import Failed, SecondProcess
from tests.benchmarks.process import children
from tests.benchmarks.traces import PROTOBUF, requests
from tests.operations.team import patiently
from tests.support.generators import hangs, numbers, own_pid
from tests.support.server import eventually

pytestmark = pytest.mark.skipif(second_process.cores() < 2, reason="A server with one core starts no second process")


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


def bytes_written(pid):
    return int(Path(f"/proc/{pid}/io").read_text().split()[3])


def test_a_server_uses_it_outlives_it_and_takes_it_along(start_server):
    server, other = start_server(TRANSOM_REDACT_KEYS="task"), start_server()
    api, sent = server.api(), []

    def send(api=api):
        (body,), _, traces = requests("Dense traces", 1)
        assert api.post("/v1/traces", body, PROTOBUF).status_code == 200
        sent.append(traces)
        return body

    def has_shared():
        before = bytes_written(second)
        send()
        return bytes_written(second) - before > 1_000_000

    assert children(server.process.pid) == []
    send()
    (second,) = eventually(lambda: children(server.process.pid))
    eventually(lambda: bytes_written(second))
    eventually(has_shared)
    refused = api.post("/v1/traces", send()[:-7], PROTOBUF)
    assert (refused.status_code, len(api.items("refusals"))) == (400, 1)
    assert has_shared()
    newest = api.items("runs")[0]["runId"]
    assert "[transom:redacted]" in api.get(f"runs/{newest}/events").text

    os.kill(second, signal.SIGKILL)
    send()
    runs = api.items("runs")
    assert len(runs) == sum(sent)
    assert all(run["finished"] and run["counts"]["packets"] == 4 for run in runs)

    send(other.api())
    (second,) = eventually(lambda: children(other.process.pid))
    other.kill()
    eventually(lambda: not is_running(second))


@pytest.mark.database_independent
@pytest.mark.parametrize("fault", ["kill on SQLite", "kill on PostgreSQL", "PostgreSQL crashes"])
def test_a_fault_in_the_middle_of_a_request_loses_and_doubles_nothing(request, alone, fault):
    team = None if "SQLite" in fault else request.getfixturevalue("team")
    server = team.servers(1)[0] if team else alone()
    first, *others = requests("Dense traces", 5)[0]
    api, cut = server.api("admin"), b"".join(others)
    assert api.post("/v1/traces", first, PROTOBUF).status_code == 200
    (second,) = eventually(lambda: children(server.process.pid))
    eventually(lambda: api.post("/v1/traces", first, PROTOBUF) and bytes_written(second) > 1_000)
    ready = bytes_written(second)

    with ThreadPoolExecutor() as pool:
        pool.submit(api.post, "/v1/traces", cut, PROTOBUF)
        eventually(lambda: bytes_written(second) - ready > 2_000_000)
        if "kill" in fault:
            server.kill()
            server.start()
        else:
            team.postgres.crash()
            team.postgres.start()

    def runs():
        patiently(lambda: api.get("runs"))
        return Counter((run["finished"], run["counts"]["events"]) for run in api.items("runs"))

    assert runs().keys() == {(True, 27)}
    assert runs().total() >= 50
    assert patiently(lambda: api.post("/v1/traces", cut, PROTOBUF)).status_code == 200
    assert runs() == {(True, 27): 250}


@pytest.fixture
def second():
    started = SecondProcess()
    with started.allowed():
        eventually(lambda: started.want("tests.support.generators") or started.is_ready)
        yield started


def test_a_fault_in_the_work_leaves_it_ready_and_its_death_does_not(second):
    with pytest.raises(Failed):
        list(second.run(numbers, 2, then=len))
    assert list(second.run(numbers, 3)) == [0, 1, 2]

    with pytest.raises(Failed):
        list(second.run(numbers, 2, then=os._exit))
    assert not second.is_ready


def test_nobody_gets_the_rest_of_an_answer_that_was_abandoned(second):
    with closing(second.run(count)) as endless:
        assert next(endless) == 0

    with pytest.raises(Failed):
        next(second.run(numbers, 3))


def test_it_is_not_started_from_files_that_have_changed(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(second_process, "_PACKAGE", tmp_path)
    second = SecondProcess()
    with second.allowed():
        (tmp_path / "upgraded.py").touch()
        second.want("tests.support.generators")

        eventually(lambda: "files have changed" in caplog.text)
        assert not second.is_ready


@pytest.mark.parametrize("limit", ["IDLE_SECONDS", "PATIENCE_SECONDS"])
def test_it_is_stopped_when_it_is_not_wanted_or_does_not_answer(second, monkeypatch, limit):
    monkeypatch.setattr(second_process, "IDLE_SECONDS", 3600)
    monkeypatch.setattr(second_process, "PATIENCE_SECONDS", 3600)
    (pid,), answers = second.run(own_pid), second.run(hangs)
    assert next(answers) == "begun"

    monkeypatch.setattr(second_process, limit, 0)

    with pytest.raises(Failed):
        next(answers)
    eventually(lambda: not is_running(pid))
