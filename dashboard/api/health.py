"""/healthz and /metrics."""

from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache

from dashboard.api.auth import bearer
from dashboard.api.errors import error, reply, respond_to
from dashboard.operations.heartbeats import prove_writable
from handoffs.store.writer import database_away


@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        prove_writable()
    except DatabaseError:
        return respond_to(request, database_away())
    return reply({"status": "ok"})


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.TRANSOM_METRICS_TOKEN:
        return error(404, "not_found", "Metrics are off. Set TRANSOM_METRICS_TOKEN to switch them on.")
    if not constant_time_compare(bearer(request.headers.get("Authorization", "")), settings.TRANSOM_METRICS_TOKEN):
        return error(401, "unauthorized", "Send the value of TRANSOM_METRICS_TOKEN, as Authorization: Bearer <token>.")
    from dashboard.operations.metrics import CONTENT_TYPE, exposition

    return HttpResponse(exposition(), content_type=CONTENT_TYPE)
