"""Events in batches, beside bare SQLite, and one at a time on many sockets."""

import asyncio
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from statistics import median

from websockets.asyncio.client import connect

from tests.benchmarks.harness import BATCH, Figure, bodies, events_per_second, fresh_server, run_events


def bare_sqlite(batches):
    """The floor: parse, and durably append to a table with a unique id and two indexes."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/bare.db")) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
            "CREATE TABLE log (id TEXT UNIQUE, run TEXT, packet TEXT, body TEXT); "
            "CREATE INDEX of_run ON log (run); CREATE INDEX of_packet ON log (packet);"
        )
        began = time.perf_counter()
        for body in batches:
            rows = [(each["eventId"], each["runId"], each["packetId"], json.dumps(each)) for each in json.loads(body)]
            with database:
                database.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", rows)
        return len(batches) * BATCH / (time.perf_counter() - began)


async def on_sockets(server, sockets=50):
    """Each sender waits for one event's receipt before it sends the next."""
    url, headers = f"ws://127.0.0.1:{server.port}/ws/v1/events", server.api().headers
    senders = [
        (await connect(url, additional_headers=headers, proxy=None), [*map(json.dumps, run_events(60))])
        for _ in range(sockets)
    ]

    async def send(socket, frames):
        for frame in frames:
            await socket.send(frame)
            assert json.loads(await socket.recv())["accepted"] == 1

    began = time.perf_counter()
    await asyncio.gather(*(send(*sender) for sender in senders))
    took = time.perf_counter() - began
    await asyncio.gather(*(socket.close() for socket, _ in senders))
    return sum(len(frames) for _, frames in senders) / took


def measure():
    rounds = []
    with fresh_server() as server:
        for _ in range(3):
            short = bodies(100, 50)
            bare, ours = bare_sqlite(short), events_per_second(server.api(), short)
            long_run, long_packet = (
                events_per_second(server.api(), each) for each in (bodies(1, 5_000), bodies(1, 1, 5_000))
            )
            rounds.append(
                (bare, ours, ours / bare, long_run / ours, long_packet / ours, asyncio.run(on_sockets(server)))
            )
    bare, ours, share, long_run, long_packet, singly = map(median, zip(*rounds, strict=True))
    value = f"{share:.2f} ({ours:,.0f}/s of {bare:,.0f}/s)"
    yield Figure("Batched events, as a share of bare SQLite", "0.2, and 0.12 on PostgreSQL", value)
    yield Figure("Single events on 50 sockets", "1,500/s", f"{singly:,.0f}/s")
    yield Figure("One run of 5,000 handoffs, against many short runs", "0.7", f"{long_run:.2f}")
    yield Figure("One packet with 5,000 tool calls, likewise", "0.7", f"{long_packet:.2f}")
