"""How much the database grows by a conversation of 200 turns, each of which repeats all that was said before."""

import json
import sqlite3
import sys
import time
from contextlib import closing

import psycopg

from tests.benchmarks.harness import Figure, fresh_server
from tests.support import long_talk

TURNS = 200
PROTOBUF = {"Content-Type": "application/x-protobuf"}
WORKLOADS = {
    "spans one at a time, a trace a turn": lambda: long_talk.span_requests("turns", TURNS),
    "spans one at a time, one trace": lambda: long_talk.span_requests("single", TURNS, one_trace=True),
    "spans 32 at a time, one trace": lambda: long_talk.span_requests("batched", TURNS, 32, one_trace=True),
    "payloads and calls in events": lambda: [json.dumps(each).encode() for each in long_talk.events("events", TURNS)],
}


def ask(server, query):
    """One value from its database."""
    url = server.environment.get("DATABASE_URL")
    connected = psycopg.connect(url) if url else sqlite3.connect(next((server.folder / "data").glob("*.sqlite3")))
    with closing(connected) as database:
        return database.execute(query).fetchone()[0]


def database_bytes(server):
    """With indexes and free pages, and without the write-ahead log, which is used again."""
    if server.environment.get("DATABASE_URL"):
        return ask(server, "SELECT pg_database_size(current_database())")
    return ask(server, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")


def measure():
    for name, requests in WORKLOADS.items():
        with fresh_server() as server:
            api, bodies = server.api(), requests()
            path, headers = ("/v1/traces", PROTOBUF) if name.startswith("spans") else ("events", None)
            before, began = database_bytes(server), time.perf_counter()
            for body in bodies:
                api.post(path, body, headers).raise_for_status()
            print(f"  {name}: {time.perf_counter() - began:.1f} s", file=sys.stderr)
            assert sum(run["counts"]["packets"] for run in api.items("runs")) >= TURNS
            sent, stored = sum(map(len, bodies)), database_bytes(server) - before
        value = f"{stored / sent:.1%} ({stored / 1e6:.1f} of {sent / 1e6:.0f} MB)"
        yield Figure(f"Stored of a history that each turn repeats: {name}", "under 10%", value)
