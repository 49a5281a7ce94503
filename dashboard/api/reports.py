"""Post-mortem reports."""

from typing import Literal

from django.http import HttpRequest, HttpResponse
from ninja import Router

from dashboard.api import replies
from dashboard.api.auth import caller, run_for
from dashboard.postmortems.report import report_response

router = Router(tags=["Reports"])


@router.get(
    "/runs/{id:run_id}/report",
    response=replies.errors(404),
    openapi_extra={
        "responses": {200: {"description": "The report", "content": {"text/html": {}, "text/markdown": {}}}}
    },
)
def get_report(request: HttpRequest, run_id: str, format: Literal["html", "md"] = "html") -> HttpResponse:
    """One self-contained file: the draft from the log, with whatever people have added to the post-mortem."""
    token = caller(request)
    return report_response(token.project, run_for(token, run_id), format)
