"""A whole installation as one file, which either database can write and either can read.

It is gzipped JSON Lines: a header that names the migrations it was made under, then for each table a line that names
its columns and a line for each row, then a count. It is loaded under those migrations, so a newer Transom can take it.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

from handoffs.protocol.json_values import Json, clean
from handoffs.protocol.refusals import MIB, Refused
from handoffs.store import sql

_VERSION = 1
_SCRATCH_APP = "operations"
_MADE_BY_MIGRATING = ("contenttypes.ContentType", "auth.Permission")
_BATCH_BYTES = 4 * MIB
_ROWS_AT_ONCE = 20


def write_backup(file: IO[bytes], header: Json) -> int:
    """One consistent moment, taken while servers go on writing. Returns the number of rows."""
    count = 0
    with sql.one_moment(), gzip.open(file, "wt", compresslevel=3) as out:
        applied = sorted(MigrationRecorder(connection).applied_migrations())
        if not applied:
            raise Refused("empty", "There is nothing to back up: check TRANSOM_DATA_DIR and DATABASE_URL.")
        print(json.dumps({"transomBackup": _VERSION, "migrations": applied, **header}), file=out)
        for label, model in _models(applied).items():
            columns = [field.attname for field in model._meta.concrete_fields]
            print(json.dumps({"table": label, "columns": columns}), file=out)
            for row in model._base_manager.order_by("pk").values_list(*columns).iterator(_ROWS_AT_ONCE):
                print(json.dumps(row, default=_as_text), file=out)
                count += 1
        print(json.dumps({"rows": count}), file=out)
    return count


def read_backup(file: IO[bytes]) -> tuple[Json, int]:
    """Load a backup into an empty database, whole or not at all. Returns its header and the number of rows."""
    try:
        lines = gzip.GzipFile(fileobj=file, mode="rb")
        header = json.loads(lines.readline(MIB))
        if not isinstance(header, dict) or "transomBackup" not in header:
            raise Refused("invalid_body", "This is not a file that transom backup wrote.")
        if header["transomBackup"] != _VERSION:
            raise Refused("invalid_body", "This backup is from a newer Transom. Upgrade first.")
        migrations = [(app, name) for app, name in header["migrations"]]
        models = _models(migrations)
        _prepare(migrations, models)
        with transaction.atomic():
            for label in reversed(_MADE_BY_MIGRATING):
                models[label]._base_manager.all()._raw_delete(connection.alias)
            count = _load(lines, models)
            with connection.cursor() as cursor:
                for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
                    cursor.execute(statement)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, LookupError) as error:
        raise Refused("invalid_body", f"This is not a whole backup, and nothing was restored: {error}") from None
    return header, count


def _models(migrations: list[tuple[str, str]]) -> dict[str, Any]:
    """The tables as they were after these migrations."""
    loader = MigrationExecutor(connection).loader
    if unknown := set(migrations).difference(loader.graph.nodes):
        raise Refused("invalid_body", f"This data is from a newer Transom ({'.'.join(min(unknown))}). Upgrade first.")
    models = loader.project_state(migrations).apps.get_models(include_auto_created=True)
    return {each._meta.label: each for each in models if each._meta.app_label != _SCRATCH_APP and not each._meta.proxy}


def _prepare(migrations: list[tuple[str, str]], models: dict[str, Any]) -> None:
    present = connection.introspection.table_names()
    for label, model in models.items():
        if model._meta.db_table in present and label not in _MADE_BY_MIGRATING and model._base_manager.exists():
            raise Refused("not_empty", "This database is in use. Restore into a new data folder or an empty database.")
    executor = MigrationExecutor(connection)
    if set(executor.loader.applied_migrations).difference(migrations):
        raise Refused("not_empty", "This database has newer tables than the backup. Restore into an empty one.")
    executor.migrate(list(dict(sorted(migrations)).items()))


def _load(lines: Iterator[bytes], models: dict[str, Any]) -> int:
    model: Any = None
    fields: list[Any] = []
    batch: list[Any] = []
    count, size, promised = 0, 0, None
    for line in lines:
        entry = json.loads(line)
        if batch and (size > _BATCH_BYTES or isinstance(entry, dict)):
            model._base_manager.bulk_create(batch)
            batch, size = [], 0
        if isinstance(entry, list):
            batch.append(model(**{f.attname: _from_text(f, value) for f, value in zip(fields, entry, strict=True)}))
            count, size = count + 1, size + len(line) + 1000
        elif "table" in entry:
            model = models[entry["table"]]
            fields = [model._meta.get_field(name) for name in entry["columns"]]
            for field in fields:
                # These models are copies, made for this load alone.
                field.auto_now = field.auto_now_add = False
        else:
            promised = entry["rows"]
    if count != promised:
        raise EOFError("it ends too soon")
    return count


def _as_text(value: Any) -> str:
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value)


def _from_text(field: Any, value: Any) -> Any:
    # SQLite holds a NUL in text, and PostgreSQL does not.
    return field.to_python(clean(value)) if isinstance(value, str) else value
