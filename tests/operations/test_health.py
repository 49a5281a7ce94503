"""/healthz answers without waiting for the database, and does not vouch for one that hangs."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from tests.support.server import PATIENCE, eventually
from tests.support.services import query

PULSE = "SELECT seen FROM operations_pulse WHERE name = 'health'"


def status(server):
    return server.http.get("/healthz").status_code


def test_it_answers_while_sqlite_is_locked(alone):
    server = alone()
    with closing(sqlite3.connect(server.folder / "data/transom.sqlite3", timeout=PATIENCE)) as database:
        database.execute("BEGIN IMMEDIATE")

        eventually(lambda: status(server) == 503)

    # Had it waited for the lock, a commit or a job would have timed out first, or the probe itself.
    assert "locked" not in server.log.read_text()
    eventually(lambda: status(server) == 200)


def test_it_is_healthy_while_requests_hold_every_connection_to_postgresql(team):
    (server,) = team.servers(1, TRANSOM_DATABASE_CONNECTIONS="10")
    api, stuck = server.api("admin"), "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(12) as pool, psycopg.connect(team.database) as database:
        database.execute("LOCK TABLE handoffs_token")
        for _ in range(12):
            pool.submit(api.get, "runs")
        eventually(lambda: query(team.database, stuck)[0][0] >= 9)
        (before,) = query(team.database, PULSE)

        eventually(lambda: status(server) == 200 and query(team.database, PULSE) != [before])
        assert query(team.database, stuck)[0][0] >= 9
