"""The thread that is kept for senders is used again, and never makes one wait for another."""

import asyncio
import threading

import pytest
from asgiref.sync import ThreadSensitiveContext, sync_to_async

from dashboard.server import sender_thread
from tests.support.server import PATIENCE, eventually


async def request(view):
    """Django's handler enters a context of its own."""
    async with sender_thread.if_free(), ThreadSensitiveContext():
        return await sync_to_async(view)()


def next_thread():
    return asyncio.run(request(threading.current_thread))


def test_it_is_passed_over_until_the_view_of_a_cancelled_request_has_ended():
    entered, may_end, used = threading.Event(), threading.Event(), []

    def slow_view():
        used.append(threading.current_thread())
        entered.set()
        may_end.wait(PATIENCE)

    async def story():
        first = asyncio.create_task(request(slow_view))
        await asyncio.to_thread(entered.wait, PATIENCE)
        first.cancel()
        other = await request(threading.current_thread)
        may_end.set()
        await asyncio.wait([first])
        return other

    assert asyncio.run(story()) is not used[0]
    assert eventually(lambda: next_thread() is used[0])


@pytest.mark.parametrize("path", ["/api/v1/events", "/v1/traces"])
def test_a_sender_meets_the_same_middleware_as_anyone(server, path):
    names = ("Content-Security-Policy", "Referrer-Policy", "X-Content-Type-Options", "X-Frame-Options")
    sent, read = server.http.post(path, json={}), server.http.get("/api/v1/runs")

    assert (sent.status_code, read.status_code) == (401, 401)
    assert [sent.headers[each] for each in names] == [read.headers[each] for each in names]
    assert server.http.post(path, json={}, headers={"Host": "elsewhere.invalid"}).status_code == 400
