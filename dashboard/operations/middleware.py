"""Counting and logging requests, and telling a person when the database is away."""

import logging
import time
from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from dashboard.server.logs import route_of
from handoffs.models import Token
from handoffs.store.writer import DATABASE_AWAY, Unavailable, database_away

logger = logging.getLogger("dashboard.requests")


class RequestLogMiddleware:
    sync_capable = async_capable = True

    def __init__(self, respond: Callable[[HttpRequest], Any]) -> None:
        self.respond = respond
        if iscoroutinefunction(respond):
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        started = time.monotonic()
        if iscoroutinefunction(self):
            return self._awaited(request, started)
        return _observe(request, self.respond(request), started)

    async def _awaited(self, request: HttpRequest, started: float) -> HttpResponse:
        return _observe(request, await self.respond(request), started)

    def process_exception(self, request: HttpRequest, problem: Exception) -> HttpResponse | None:
        if isinstance(problem, DATABASE_AWAY):
            logger.error("%s could not use the database: %s", route_of(request), problem)
            problem = database_away()
        if not isinstance(problem, Unavailable):
            return None
        page = render_to_string("operations/unavailable.html", {"reason": problem.message})
        return HttpResponse(page, status=problem.status, headers={"Retry-After": problem.retry_after})


def _observe(request: HttpRequest, response: HttpResponse, started: float) -> HttpResponse:
    observe(request.method or "", route_of(request), response.status_code, started, getattr(request, "auth", None))
    return response


def observe(method: str, route: str, status: int, started: float, token: Token | None = None) -> None:
    """Count and log a request that has been answered."""
    seconds = time.monotonic() - started
    if settings.TRANSOM_METRICS_TOKEN:
        from dashboard.operations import metrics

        metrics.observe_request(route, status, seconds)
    if logger.isEnabledFor(logging.INFO) and (status != 200 or route not in ("/healthz", "/metrics")):
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000)}
        if token:
            fields |= {"project": token.project.name, "sender": token.name}
        logger.info("request", extra={"fields": fields})
