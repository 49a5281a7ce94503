"""A thread that is kept for requests which send events or spans.

Django starts a thread for each request, and SQLite then opens its file and reads its tables anew. That is about 4% of
what a batch of 500 events costs.
"""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from asgiref.sync import ThreadSensitiveContext
from django.db import connection

PATHS = (b"/api/v1/events", b"/v1/traces")


def _keep_connection() -> None:
    if connection.vendor == "sqlite":
        connection.settings_dict = connection.settings_dict | {"CONN_MAX_AGE": None}


_free = [ThreadPoolExecutor(1, "sender", _keep_connection)]


@asynccontextmanager
async def if_free() -> AsyncIterator[None]:
    """While another request has it, this one gets a thread of its own as usual."""
    if not _free:
        yield
        return
    thread = _free.pop()
    try:
        async with ThreadSensitiveContext(executor=thread):
            yield
    finally:
        # A request that was cancelled may have left its view running.
        thread.submit(_free.append, thread)
