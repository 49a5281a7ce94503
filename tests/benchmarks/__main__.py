"""`make bench`: prints the figures in docs/reference/performance.md. Name benchmarks to run only those."""

import argparse
import os
import sys
from contextlib import ExitStack
from importlib import import_module

import pytest

from tests.support.services import Postgres, Redis

BENCHMARKS = [
    "ingest",
    "spans",
    "storage",
    "figures",
    "growth",
    "viewers",
    "start",
    "pages",
    "decisions",
    "contention",
    "client",
    "watching",
]


def environments(stack, sqlite_only):
    yield "SQLite", {"DATABASE_URL": "", "REDIS_URL": ""}
    if sqlite_only:
        return
    try:
        postgres, redis = Postgres(durable=True), Redis()
    except pytest.skip.Exception as missing:
        print(f"No figures for PostgreSQL: {missing}", file=sys.stderr)
        return
    stack.callback(postgres.start().remove)
    stack.callback(redis.start().kill)
    yield "PostgreSQL and Redis", {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{', '.join(BENCHMARKS)}; the other modules here run only when named")
    parser.add_argument("--sqlite-only", action="store_true")
    options = parser.parse_args()
    columns, rows = [], {}
    with ExitStack() as stack:
        for column, environment in environments(stack, options.sqlite_only):
            columns.append(column)
            os.environ.update(environment)
            for name in options.names or BENCHMARKS:
                for figure in import_module(f"tests.benchmarks.{name}").measure():
                    print(f"{column}: {figure.measure}: {figure.value}", file=sys.stderr)
                    rows.setdefault(figure[:2], []).append(figure.value)
    print(f"| Measure | Target | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for labels, values in rows.items():
        print(f"| {' | '.join([*labels, *values])} |")


main()
