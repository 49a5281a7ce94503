"""/healthz and /metrics."""

import time
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache

from dashboard.api.auth import bearer
from dashboard.api.errors import error, reply, respond_to
from dashboard.operations.health import can_store
from dashboard.operations.middleware import observe
from dashboard.server.direct_replies import send_response
from handoffs.store.writer import database_away


async def healthz(request: HttpRequest) -> HttpResponse:
    response = reply({"status": "ok"}) if await can_store() else respond_to(request, database_away())
    add_never_cache_headers(response)
    return response


async def answer_probe(scope: dict[str, Any], send: Any) -> None:
    """Without Django's middleware, each step of which would wait for a thread. Probes may name any host."""
    started = time.monotonic()
    response = await healthz(HttpRequest())
    await send_response(response, send)
    observe(scope["method"], "/healthz", response.status_code, started)


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.TRANSOM_METRICS_TOKEN:
        return error(404, "not_found", "Metrics are off. Set TRANSOM_METRICS_TOKEN to switch them on.")
    if not constant_time_compare(bearer(request.headers.get("Authorization", "")), settings.TRANSOM_METRICS_TOKEN):
        return error(401, "unauthorized", "Send the value of TRANSOM_METRICS_TOKEN, as Authorization: Bearer <token>.")
    from dashboard.operations.metrics import CONTENT_TYPE, exposition

    return HttpResponse(exposition(), content_type=CONTENT_TYPE)
