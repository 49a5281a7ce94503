"""Many agents wait at once, with no thread each, and every one gets its answer."""

import asyncio
import resource
import socket
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.operations.team import through
from tests.support.crowd import Crowd, until
from tests.support.server import PATIENCE, Server, eventually

MANY = 36


def run(story):
    return asyncio.run(asyncio.wait_for(story, PATIENCE))


def threads(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


async def waiting(crowd, ids, hooks=0):
    """A third each on sockets, on polls, and on polls that only Django's route understands."""
    ways = [crowd.socket, crowd.poll, lambda each: crowd.poll(each, "wait=6e1")]
    waits = [asyncio.create_task(ways[index % 3](each)) for index, each in enumerate(ids)]
    waits += [asyncio.create_task(crowd.hook(f"session-{index}")) for index in range(hooks)]
    await until(lambda: crowd.connected == len(ids) and len(crowd.api.items("escalations")) == len(ids) + hooks)
    return waits


def approve_all(admin):
    for each in admin.items("escalations"):
        assert admin.decide(each["escalationId"], "approve").status_code == 200


def assert_all_approved(told, ids, admin):
    assert [(each["escalationId"], each["state"]) for each in told[: len(ids)]] == [(each, "approved") for each in ids]
    assert all(each["hookSpecificOutput"]["decision"] == {"behavior": "allow"} for each in told[len(ids) :])
    assert sum(each["event"] == "escalation.collected" for each in admin.items("events")) == len(told)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in Linux's /proc")
def test_waiters_have_no_thread_each_and_one_token_may_have_many(server):
    name, admin = server.new_project()
    crowd = Crowd(server, server.api("agent", name))
    ids, before = crowd.escalate(3 * MANY), threads(server)

    async def story():
        waits = await waiting(crowd, ids, hooks=MANY)
        assert threads(server) - before < MANY
        await asyncio.to_thread(approve_all, admin)
        return await asyncio.gather(*waits)

    assert_all_approved(run(story()), ids, admin)


def test_more_than_a_batch_expire_at_once(server):
    crowd = Crowd(server, server.new_project()[1])
    ids = crowd.escalate(450, expiresInMs=3_000)

    async def story():
        return await asyncio.gather(*map(crowd.socket, ids[::2]), *map(crowd.poll, ids[1::2]))

    assert {each["escalationId"]: each["state"] for each in run(story())} == dict.fromkeys(ids, "expired")


@pytest.mark.parametrize("wake_ups", ["relayed", "lost"])
def test_decisions_made_at_another_server_reach_them_all(team, wake_ups):
    one, other = team.servers(2)
    admin, crowd = one.api("admin"), Crowd(other, through(other, one.api("agent")))
    ids = crowd.escalate(9)

    async def story():
        waits = await waiting(crowd, ids, hooks=3)
        if wake_ups == "lost":
            team.redis.kill()
        await asyncio.to_thread(approve_all, admin)
        return await asyncio.gather(*waits)

    assert_all_approved(run(story()), ids, admin)


def test_a_revocation_that_nobody_announced_ends_every_wait(alone):
    server = alone()
    crowd = Crowd(server, server.api("agent"))
    ids = crowd.escalate(3)

    async def story():
        waits = await waiting(crowd, ids, hooks=1)
        with closing(sqlite3.connect(server.folder / "data/transom.sqlite3", timeout=PATIENCE)) as database, database:
            database.execute("UPDATE handoffs_token SET revoked_at = created_at")
        return await asyncio.gather(*waits)

    on_socket, *others = run(story())

    assert on_socket == {"closed": 4401}
    assert [each["code"] for each in others] == ["unauthorized"] * 3


def test_a_poll_is_answered_alike_with_django_and_without(server):
    _, api = server.new_project()
    raised = {"event": "escalation.raised", "runId": "r", "details": {"escalationId": "a/é%", "question": "Pay?"}}
    api.post("events", raised)

    for path, headers, status in [
        ("a%2F%C3%A9%25", {}, 200),
        ("unknown", {}, 404),
        ("unknown", {"Authorization": "Bearer trn_wrong"}, 401),
        ("unknown", {"Host": "elsewhere.example"}, 400),
    ]:
        usual, other = (
            api.request("GET", f"escalations/{path}?wait={each}", None, headers) for each in ("0.1", "1e-1")
        )

        assert usual.status_code == other.status_code == status
        assert status == 400 or usual.content == other.content
        for name in ("Content-Type", "X-Content-Type-Options", "WWW-Authenticate"):
            assert usual.headers.get(name) == other.headers.get(name)


def test_a_poll_that_has_hung_up_collects_nothing(server):
    name, admin = server.new_project()
    crowd = Crowd(server, server.api("agent", name))
    left, stayed = crowd.escalate(2)

    async def story():
        leaving, staying = (asyncio.create_task(crowd.poll(each)) for each in (left, stayed))
        await until(lambda: crowd.connected == 2)
        leaving.cancel()
        await asyncio.wait([leaving])
        await asyncio.to_thread(approve_all, admin)
        await staying

    run(story())

    assert [each["runId"] for each in admin.items("events") if each["event"] == "escalation.collected"] == [
        admin.read(f"escalations/{stayed}")["runId"]
    ]


def test_waiters_leave_enough_open_files_for_the_decision(tmp_path):
    server = Server(tmp_path)
    limited = f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_NOFILE}, (200, 200))"
    server.command = [sys.executable, "-c", f"{limited}; os.execv(sys.argv[1], sys.argv[1:])", *server.command]
    with ExitStack() as stack:
        stack.callback(server.start().kill)
        api = server.api("admin")
        (escalation,) = Crowd(server, api).escalate(1)
        head = f"GET /api/v1/escalations/{escalation}?wait=60 HTTP/1.0\r\nHost: localhost\r\n"
        polls = []
        for _ in range(250):
            polls.append(stack.enter_context(socket.create_connection(("127.0.0.1", server.port), PATIENCE)))
            polls[-1].sendall(f"{head}Authorization: Bearer {api.token}\r\n\r\n".encode())
            eventually(lambda: server.http.get("/healthz").status_code == 200)

        assert api.decide(escalation, "approve").status_code == 200
        assert {each.recv(12)[-3:] for each in polls} == {b"200", b"503"}
        assert "ulimit -n" in server.log.read_text()
