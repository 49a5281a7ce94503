"""Copying SQLite's write-ahead log into the database beside the writer, so that no commit has to wait for that."""

from django.db import connection

from handoffs.store import sql
from handoffs.store.writer import writer

_WORTH_IT = 0.1
"""Seconds that the writer has worked since the last time. Under light traffic SQLite's own checkpoints will do."""

_worked = 0.0


def checkpoint(now: int) -> bool:
    global _worked
    if connection.vendor == "sqlite" and writer.totals.seconds - _worked > _WORTH_IT:
        _worked = writer.totals.seconds
        sql.checkpoint()
    return False
