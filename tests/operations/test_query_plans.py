"""SQLite keeps no statistics here, and must still find rows by their key and not by reading their whole project."""

from django.apps import apps
from django.db.utils import ConnectionHandler

from handoffs.models import Row
from handoffs.store import sql
from tests.support import migrated


def keys_of(table):
    """An index with a condition counts if the key alone meets it."""
    for index in (*table._meta.indexes, *table._meta.constraints):
        first, second = [*index.fields, None][:2]
        if first == "project" and second and (not index.condition or f"{second}__isnull" in str(index.condition)):
            yield table._meta.get_field(second).column


def test_every_key_is_looked_up(tmp_path, monkeypatch, django_db_blocker):
    migrated.fill_folder(tmp_path)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "transom.sqlite3"}
    connection = ConnectionHandler({"default": database})["default"]
    monkeypatch.setattr(sql, "connection", connection)
    plans = {}

    with django_db_blocker.unblock():
        for table in (each for each in apps.get_models() if issubclass(each, Row)):
            for key in ("id", *keys_of(table)):
                where, parameters = sql._matching(1, key, ["a", "b"])
                steps = sql.fetch(f"EXPLAIN QUERY PLAN SELECT * FROM {table._meta.db_table} WHERE {where}", *parameters)
                plans[table, key] = steps[0][-1]
        connection.close()

    assert len(plans) > 50
    assert [plan for (_, key), plan in plans.items() if f"{key}=?" not in plan.replace("project_id", "")] == []
