"""How soon a waiting agent learns of a decision, with 500 long polls open and events coming in."""

import asyncio
import json
import statistics
import time

from tests.benchmarks.harness import Figure, fresh_server, p95
from tests.support.agents import Agents

WAITING, DECISIONS, EVENTS_PER_SECOND = 500, 100, 500
_GIVE_UP_SECONDS = 150


async def _call(server, api, method, path, body=None):
    """A bare HTTP request: a client library with 500 connections would take the server's processor."""
    content = b"" if body is None else json.dumps(body).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    head = f"{method} /api/v1/{path} HTTP/1.0\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {api.token}\r\n"
    writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
    head, _, reply = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    assert head.split()[1] == b"200", head + reply
    return json.loads(reply)


def _spread(seconds):
    return f"{statistics.median(seconds) * 1000:.0f} ms median, {p95(seconds) * 1000:.0f} ms p95"


async def _run(server):
    agent, approver, story = server.api("agent"), server.api("approver"), Agents()
    ids = [story.escalate(proposal={"amount": 900}) for _ in range(WAITING + DECISIONS)]
    assert agent.post("events", story.events).json()["accepted"] == len(ids)

    async def wait_for(escalation):
        while (view := await _call(server, agent, "GET", f"escalations/{escalation}?wait=60"))["state"] == "open":
            pass
        assert view["state"] == "approved"
        return time.perf_counter()

    async def ingest():
        due = time.perf_counter()
        while True:
            batch = Agents()
            for _ in range(10):
                batch.work(batch.hand_off(payload={"text": "x" * 300}))
            sent = time.perf_counter()
            assert (await _call(server, agent, "POST", "events", batch.events))["accepted"] == 30
            receipts.append(time.perf_counter() - sent)
            due += 30 / EVENTS_PER_SECOND
            await asyncio.sleep(due - time.perf_counter())

    polls, receipts, learnt = {}, [], []
    for each in ids:
        # Some more than asked for, so that as many are still waiting at the last decision.
        polls[each] = asyncio.create_task(wait_for(each))
        await asyncio.sleep(0.01)
    await asyncio.sleep(2)
    began, sender = time.perf_counter(), asyncio.create_task(ingest())
    for each in ids[:DECISIONS]:
        await asyncio.sleep(0.07)
        clicked = time.perf_counter()
        await _call(server, approver, "POST", f"escalations/{each}/decision", {"decision": "approve"})
        learnt.append(await polls.pop(each) - clicked)
    took = time.perf_counter() - began
    assert not any(each.done() for each in (sender, *polls.values()))
    for each in (sender, *polls.values()):
        each.cancel()
    return learnt, receipts, took


def measure():
    """A decision is timed from before it is sent until the agent has read the whole of its answer."""
    with fresh_server() as server:
        learnt, receipts, took = asyncio.run(asyncio.wait_for(_run(server), _GIVE_UP_SECONDS))
    yield Figure(f"An agent learns of a decision, with {WAITING} waiting", "within 100 ms", _spread(learnt))
    served = f"{30 * len(receipts) / took:,.0f} events/s; a receipt in {_spread(receipts)}"
    yield Figure(f"Ingest meanwhile, offered {EVENTS_PER_SECOND} events/s", "still served", served)
