"""How soon an event reaches the last of 100 viewers of its run, while 1,000 events a second arrive in that run."""

import asyncio
import html
import json
import re
import time
from statistics import median

from websockets.asyncio.client import connect

from tests.benchmarks.harness import Figure, fresh_server, p95, run_events

VIEWERS, RATE, SECONDS, FRAME = 100, 1_000, 15, 50
_PACKET = re.compile(rb'data-packet="watched-p(\d+)"')


async def _watch(socket, shown):
    """Notes the newest handoff in each push, and when it came."""
    while True:
        push = await socket.recv(decode=False)
        if newest := _PACKET.match(push, push.rfind(b'data-packet="')):
            shown.append((int(newest[1]), time.perf_counter()))


async def _delays(server):
    events = run_events(RATE * SECONDS // 5, run="watched")
    server.api().post("events", events[:FRAME])
    page = server.http.get("/p/default/runs/watched/").text
    address = f"ws://127.0.0.1:{server.port}"
    live = address + html.unescape(re.search(r'hx-ws:connect="([^"]+)"', page)[1])
    cookie = {"Cookie": f"transom_session={server.http.cookies['transom_session']}"}
    options = {"proxy": None, "max_size": None}
    sockets = [await connect(live, origin=server.url, additional_headers=cookie, **options) for _ in range(VIEWERS)]
    shown = [[] for _ in sockets]
    watchers = [asyncio.create_task(_watch(*pair)) for pair in zip(sockets, shown, strict=True)]

    sent = {}
    async with connect(
        f"{address}/ws/v1/events", additional_headers=server.api().headers, max_queue=None, **options
    ) as sender:
        began = time.perf_counter()
        for start in range(FRAME, len(events), FRAME):
            due = began + start / RATE
            await asyncio.sleep(due - time.perf_counter())
            # Timed from when it was due, so that a sender who is held back hides nothing.
            sent[(start + FRAME) // 5 - 1] = due
            await sender.send(json.dumps(events[start : start + FRAME]))
        assert all([json.loads(await sender.recv())["accepted"] == FRAME for _ in sent])
    async with asyncio.timeout(60):
        while not all(each and each[-1][0] == max(sent) for each in shown):
            await asyncio.sleep(0.1)
    for watcher in watchers:
        watcher.cancel()
    return [
        max(next(at for newest, at in each if newest >= handoff) for each in shown) - due
        for handoff, due in sent.items()
    ]


def measure():
    with fresh_server() as server:
        server.http.get(server.sign_in_link())
        delays = asyncio.run(_delays(server))
    value = f"p95 {p95(delays) * 1000:.0f} ms, median {median(delays) * 1000:.0f} ms"
    yield Figure("An event to the last of 100 viewers, at 1,000 events/s", "p95 500 ms", value)
