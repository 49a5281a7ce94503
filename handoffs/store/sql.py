"""All of Transom's raw SQL. The write path works on sets of rows, where the ORM would cost more than the database."""

import sqlite3
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any

import msgspec
from django.db import connection, transaction

from handoffs.models import EventRow

Table = type[Any]
_IS_SQLITE = connection.vendor == "sqlite"
_ROWS_A_STATEMENT = (128, 32, 16, 8, 4, 2, 1)
_WORTH_COPYING = 8
_encode = msgspec.json.Encoder().encode

# With no adapter for a type, Python's sqlite3 searches for one at every value. These two change nothing.
sqlite3.register_adapter(type(None), {None: None}.get)
sqlite3.register_adapter(bool, int)


def select(table: Table, columns: str, project_id: int, key: str, values: Collection[Any]) -> Iterator[tuple[Any, ...]]:
    """The rows of a project whose key is one of the values."""
    if values:
        where, parameters = _matching(table, project_id, key, values)
        yield from fetch(f"SELECT {columns} FROM {table._meta.db_table} WHERE {where}", *parameters)


def between(table: Table, columns: str, project_id: int, key: str, start: int, end: int) -> list[tuple[Any, ...]]:
    """The rows of a project whose key is from `start` up to `end`, in its order."""
    where = f"project_id = %s AND {key} >= %s AND {key} < %s"
    return fetch(f"SELECT {columns} FROM {table._meta.db_table} WHERE {where} ORDER BY {key}", project_id, start, end)


def delete_each(table: Table, key: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Rows are the project's id and a key of several columns."""
    where = " AND ".join(f"{column} = %s" for column in ("project_id", *key.split(", ")))
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(f"DELETE FROM {table._meta.db_table} WHERE {where}", rows)


def delete(table: Table, project_id: int, key: str, values: Collection[Any]) -> None:
    if values:
        where, parameters = _matching(table, project_id, key, values)
        with connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table._meta.db_table} WHERE {where}", parameters)


def add(table: Table, column: str, amount: int, project_id: int, key: str, values: Collection[Any]) -> None:
    if values:
        where, parameters = _matching(table, project_id, key, values)
        with connection.cursor() as cursor:
            change = f"UPDATE {table._meta.db_table} SET {column} = {column} + %s WHERE {where}"
            cursor.execute(change, [amount, *parameters])


def insert(table: Table, columns: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row starts with its project's id, which `columns` leaves out."""
    if not rows:
        return
    into = f"{table._meta.db_table} (project_id, {columns})"
    if _IS_SQLITE:
        _insert_in_sqlite(into, ["?"] * (1 + len(columns.split(", "))), rows)
    else:
        with connection.cursor() as cursor, connection.wrap_database_errors:
            if len(rows) == 1:
                cursor.execute(f"INSERT INTO {into} VALUES ({', '.join(['%s'] * len(rows[0]))})", rows[0])
                return
            with cursor.copy(f"COPY {into} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types([_type_of(table._meta, each) for each in ("project_id", *columns.split(", "))])
                for row in rows:
                    copy.write_row(row)


def upsert(table: Table, key: str, columns: str, rows: Sequence[tuple[Any, ...]], absent: Container[str] = ()) -> None:
    """Rows are the project's id, the key and the columns. No two may have the same key.

    `absent` are values of the key's first column that the caller, who holds the lock, knows to have no row.
    """
    if not rows:
        return
    name, names = table._meta.db_table, f"project_id, {key}, {columns}"
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns.split(", "))
    on_conflict = f"ON CONFLICT (project_id, {key}) DO UPDATE SET {updates}"
    if _IS_SQLITE:
        values = ["CAST(? AS TEXT)" if each == "state" else "?" for each in names.split(", ")]
        _insert_in_sqlite(f"{name} ({names})", values, rows, on_conflict)
        return
    if len(new := [row for row in rows if row[1] in absent]) >= _WORTH_COPYING:
        insert(table, f"{key}, {columns}", new)
        rows = [row for row in rows if row[1] not in absent]
    if rows:
        # One statement for all of them: executemany would send and plan one for each.
        keys, source = names.split(", "), f"SELECT {names} FROM json_populate_recordset(NULL::{name}, %s)"
        records = msgspec.json.encode([dict(zip(keys, row, strict=True)) for row in rows]).decode()
        with connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {name} ({names}) {source} {on_conflict}", [records])


def state_encoder() -> Callable[[msgspec.Struct], str | bytes]:
    """For the column `state` in `upsert`. SQLite takes the bytes, which saves decoding and encoding them again."""
    return _encode if _IS_SQLITE else lambda subject: _encode(subject).decode()


@contextmanager
def one_moment() -> Iterator[None]:
    """Every read inside sees the same commits, and no writer waits for it."""
    if connection.in_atomic_block:
        yield
    elif _IS_SQLITE:
        # atomic() would take the write lock.
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")
    else:
        with transaction.atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield


def lock_project(project_id: int, lock: bool = True) -> tuple[int, int, int, str]:
    """Wait for our turn to write to a project, and read its last seq, its version and its policy.

    Holding the row until the commit makes seq follow commit order, so a reader of the log skips nothing, and makes
    every race within a project go one way on all servers. SQLite's IMMEDIATE transactions do the same already.
    """
    locking = " FOR NO KEY UPDATE" if lock and not _IS_SQLITE else ""
    columns = "last_seq, version, ack_timeout_ms, CAST(vague_phrases AS TEXT)"
    for row in fetch(f"SELECT {columns} FROM handoffs_project WHERE id = %s{locking}", project_id):
        return row
    raise LookupError("The project no longer exists.")


def advance_project(project_id: int, last_seq: int, version: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE handoffs_project SET last_seq = %s, version = %s WHERE id = %s", [last_seq, version, project_id]
        )


def checkpoint() -> None:
    """As far as it can go without waiting for anyone."""
    fetch("PRAGMA wal_checkpoint(PASSIVE)")


def analyze_projects(table: Table) -> None:
    """Count each project's share of the rows. Sorting a sample of the other columns would take most of the time."""
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE (SKIP_LOCKED) {table._meta.db_table} (project_id)")


def any_passed(table: Table, column: str, now: int) -> bool:
    """For jobs that ask several times a second, and seldom find anything."""
    # Only the least is asked for, which every planner takes from the column's index.
    ((earliest,),) = fetch(f"SELECT MIN({column}) FROM {table._meta.db_table} WHERE {column} IS NOT NULL")
    return earliest is not None and earliest <= now


def first_holders(project_id: int, claim: str, most: int) -> list[str]:
    query = "SELECT packet_id FROM claim WHERE project_id = %s AND claim = %s ORDER BY seq LIMIT %s"
    return [row[0] for row in fetch(query, project_id, claim, most)]


def presence(project_id: int, run_id: str, agent: str) -> str | None:
    query = "SELECT state FROM presence WHERE project_id = %s AND run_id = %s AND agent = %s"
    return next((row[0] for row in fetch(query, project_id, run_id, agent)), None)


def marks(project_id: int, run_id: str) -> list[int]:
    # Spelt as in the index event_mark, or SQLite would not use it.
    query = "SELECT seq FROM event WHERE project_id = %s AND run_id = %s AND type IN ('run.started', 'run.finished')"
    return [row[0] for row in fetch(query, project_id, run_id)]


def events_by_basis(columns: str, project_id: int, bases: Collection[str]) -> list[tuple[Any, ...]]:
    """The index event_basis leaves out a trace's events in the run of the same id. Its condition is spelt alike."""
    if not bases:
        return []
    where, parameters = _matching(EventRow, project_id, "basis", bases)
    query = f"SELECT {columns} FROM event WHERE {where} AND basis <> 'trace ' || run_id"
    if run_ids := [each.removeprefix("trace ") for each in bases if each.startswith("trace ")]:
        where, more = _matching(EventRow, project_id, "run_id", run_ids)
        query += f" UNION ALL SELECT {columns} FROM event WHERE {where} AND basis = 'trace ' || run_id"
        parameters += more
    return fetch(query, *parameters)


def unfinished_packets(project_id: int, run_id: str) -> list[str]:
    query = 'SELECT packet_id FROM packet WHERE project_id = %s AND run_id = %s AND "unfinished"'
    return [row[0] for row in fetch(query, project_id, run_id)]


def newest_contracts(project_id: int) -> list[tuple[Any, ...]]:
    newest = "SELECT MAX(version) FROM contract WHERE project_id = one.project_id AND name = one.name"
    query = f"SELECT name, version, body, since FROM contract one WHERE project_id = %s AND version = ({newest})"
    return fetch(f"{query} ORDER BY name", project_id)


def fetch(query: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        rows: list[tuple[Any, ...]] = cursor.fetchall()
    return rows


def _insert_in_sqlite(into: str, row: list[str], rows: Sequence[tuple[Any, ...]], on_conflict: str = "") -> None:
    """executemany lets go of the GIL at every row, and a busy server takes milliseconds to give it back."""
    start, execute, placeholders = 0, connection.connection.execute, f"({','.join(row)})"
    with connection.wrap_database_errors:
        while start < len(rows):
            # A few fixed sizes keep the statements in SQLite's cache.
            count = next(size for size in _ROWS_A_STATEMENT if size <= len(rows) - start)
            values, parameters = ",".join([placeholders] * count), [*chain.from_iterable(rows[start : start + count])]
            # An error rolls the transaction back, so SQLite need not copy pages in order to undo the statement alone.
            execute(f"INSERT OR FAIL INTO {into} VALUES {values} {on_conflict}", parameters)
            start += count


def _matching(table: Table, project_id: int, key: str, values: Collection[Any]) -> tuple[str, list[Any]]:
    """The values are one parameter, so a statement is the same for any number of them."""
    parameters = [project_id, _encode(list(values)).decode()]
    if not _IS_SQLITE:
        # Subqueries hide both from the planner. It takes the project to be of the usual size and not empty, and does
        # not look each value up in its statistics, which costs more than finding the rows.
        listed = f"ARRAY(SELECT json_array_elements_text(%s)::{_type_of(table._meta, key)})"
        return f"project_id = (SELECT %s::bigint) AND {key} = ANY({listed})", parameters
    # The plus keeps SQLite from going through the project's rows, which it takes to be fewer than the ids.
    project = "+project_id" if key == "id" else "project_id"
    return f"{project} = %s AND {key} IN (SELECT value FROM json_each(%s))", parameters


@cache
def _type_of(table_meta: Any, column: str) -> str:
    """In PostgreSQL, without its length."""
    return str(table_meta.get_field(column).db_type(connection)).partition("(")[0]
