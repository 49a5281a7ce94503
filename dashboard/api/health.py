"""/healthz."""

from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse

from dashboard.api.errors import reply, respond_to
from handoffs.models import Project
from handoffs.store.writer import database_away


def healthz(request: HttpRequest) -> HttpResponse:
    try:
        Project.objects.exists()
    except DatabaseError:
        return respond_to(request, database_away())
    return reply({"status": "ok"})
