import logging
from typing import Any

from django.db import DatabaseError, migrations, transaction

logger = logging.getLogger(__name__)

_ADD = "INSERT INTO word_index (rowid, body) VALUES (new.id, new.body);"
_REMOVE = "INSERT INTO word_index (word_index, rowid, body) VALUES ('delete', old.id, old.body);"
STATEMENTS = {
    "sqlite": [
        "CREATE VIRTUAL TABLE word_index USING "
        "fts5(body, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1')",
        f"CREATE TRIGGER words_inserted AFTER INSERT ON words BEGIN {_ADD} END",
        f"CREATE TRIGGER words_updated AFTER UPDATE ON words BEGIN {_REMOVE} {_ADD} END",
        f"CREATE TRIGGER words_deleted AFTER DELETE ON words BEGIN {_REMOVE} END",
    ],
    "postgresql": [
        "CREATE EXTENSION IF NOT EXISTS pg_trgm",
        # Emptying the list of pending entries happens in some writer's transaction, so it is kept short.
        "CREATE INDEX word_index ON words USING gin (body gin_trgm_ops) WITH (gin_pending_list_limit = 256)",
    ],
}


def make_index(apps: Any, editor: Any) -> None:
    """It takes SQLite 3.34, or PostgreSQL with pg_trgm and the right to create in the database."""
    try:
        with transaction.atomic(editor.connection.alias):
            for statement in STATEMENTS[editor.connection.vendor]:
                editor.execute(statement)
    except DatabaseError as error:
        logger.warning("Searching runs will work, but more slowly, as its index could not be made: %s", error)


def drop_index(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "sqlite":
        for name in ("inserted", "updated", "deleted"):
            editor.execute(f"DROP TRIGGER IF EXISTS words_{name}")
    editor.execute(f"DROP {'TABLE' if editor.connection.vendor == 'sqlite' else 'INDEX'} IF EXISTS word_index")


class Migration(migrations.Migration):
    dependencies = [("handoffs", "0008_indexes")]

    operations = [migrations.RunPython(make_index, drop_index)]
