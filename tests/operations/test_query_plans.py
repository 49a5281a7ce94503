"""SQLite keeps no statistics here, and must still find rows by their key and not by reading their whole project."""

import sqlite3
from contextlib import closing

import pytest
from django.apps import apps

from handoffs.models import Row
from handoffs.store import sql
from tests.support import migrated


def keys_of(table):
    """An index with a condition counts if the key alone meets it."""
    for index in (*table._meta.indexes, *table._meta.constraints):
        first, second = [*index.fields, None][:2]
        if first == "project" and second and (not index.condition or f"{second}__isnull" in str(index.condition)):
            yield table._meta.get_field(second).column


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Makes `sql.fetch` give the steps that SQLite would take."""
    migrated.fill_folder(tmp_path)
    with closing(sqlite3.connect(tmp_path / "transom.sqlite3")) as database:

        def explain(query, *parameters):
            return [row[-1] for row in database.execute(f"EXPLAIN QUERY PLAN {query}".replace("%s", "?"), parameters)]

        monkeypatch.setattr(sql, "_IS_SQLITE", True)
        monkeypatch.setattr(sql, "fetch", explain)
        yield


def test_every_key_is_looked_up(plan):
    plans = {
        (table, key): next(sql.select(table, "*", 1, key, ["a", "b"]))
        for table in apps.get_models()
        if issubclass(table, Row)
        for key in ("id", *keys_of(table))
    }

    assert len(plans) > 50
    assert [plan for (_, key), plan in plans.items() if f"{key}=?" not in plan.replace("project_id", "")] == []


def test_events_are_looked_up_by_their_basis_or_by_their_run(plan):
    assert [step for step in sql.events_by_basis("*", 1, ["trace a"]) if " event " in step] == [
        "SEARCH event USING INDEX event_basis (project_id=? AND basis=?)",
        "SEARCH event USING INDEX event_run (project_id=? AND run_id=?)",
    ]
