"""A thread that is kept for requests which send events or spans.

Django starts a thread for each request, and SQLite then opens its file and reads its tables anew. That is about 4% of
what a batch of 500 events costs. Going to that thread and back for each middleware would be about as much again.
"""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.db import connection
from django.utils.module_loading import import_string

PATHS = (b"/api/v1/events", b"/v1/traces")


class Handler(ASGIHandler):
    """Runs the middleware in the view's thread, all but that for static files, which cannot and has nothing to do."""

    def load_middleware(self: Any, is_async: bool = False) -> None:
        respond, made = convert_exception_to_response(self._get_response), []
        for middleware in map(import_string, reversed(settings.MIDDLEWARE)):
            if getattr(middleware, "sync_capable", True):
                made.append(middleware(respond))
                respond = convert_exception_to_response(made[-1])
        self._view_middleware = [each.process_view for each in made[::-1] if hasattr(each, "process_view")]
        self._exception_middleware = [each.process_exception for each in made if hasattr(each, "process_exception")]
        self._template_response_middleware = list[Any]()
        self._middleware_chain = sync_to_async(respond)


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
