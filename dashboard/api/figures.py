"""Figures across runs, and training data."""

from itertools import islice

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel

from dashboard.api import replies
from dashboard.api.auth import caller, run_for
from dashboard.api.errors import reply
from dashboard.api.requests import Id, Paging, moment_of, page
from dashboard.figures.downloads import training_response
from dashboard.figures.scope import figures_of
from handoffs.queries.figures.aggregates import Aggregate
from handoffs.queries.training import Format

router = Router(tags=["Figures"])


class HandoffFigures(BaseModel):
    """A rate is between 0 and 1. A figure is null when there is nothing to work it out from."""

    sent: int
    acknowledged: int
    rejected: int
    unacknowledged: int
    completed: int
    failed: int
    retries: int
    broken: int
    firstBreaks: int
    ackP50Ms: float | None
    ackP95Ms: float | None
    completionP50Ms: float | None
    completionP95Ms: float | None
    rejectionRate: float | None
    silenceRate: float | None
    failureRate: float | None
    retryRate: float | None
    completeness: float | None
    evidenceKept: float | None
    contradictionRate: float | None
    settledRate: float | None
    escalationRate: float | None
    escalations: dict[str, int]
    usage: replies.Usage | None


class RouteFigures(HandoffFigures):
    source: str
    target: str
    flakiness: float | None
    flaky: bool
    worseSince: str | None


class CommonBreak(BaseModel):
    source: str | None
    target: str | None
    code: str
    runs: int


class ProjectFigures(HandoffFigures):
    runs: int
    successRate: float | None
    tokensPerSuccessfulRun: float | None
    costPerSuccessfulRun: float | None
    commonestBreaks: list[CommonBreak]


@router.get("/routes", response={**replies.errors(), 200: replies.Page[RouteFigures]})
def list_routes(request: HttpRequest, paging: Query[Paging], since: str | None = None) -> HttpResponse:
    """One item for each source and target, the worse or flaky first. `since` is written like an event's `timestamp`."""
    routes = _aggregate(request, since).by_route()
    return page(
        paging,
        islice(enumerate(routes, 1), min(paging.cursor or 0, len(routes)), None),
        lambda each: {"source": each[1][0], "target": each[1][1], **routes[each[1]].route_view()},
        lambda each: each[0],
    )


@router.get("/figures", response={**replies.errors(), 200: ProjectFigures})
def get_figures(request: HttpRequest, since: str | None = None) -> HttpResponse:
    """The figures of all routes together, with those of whole runs."""
    return reply(_aggregate(request, since).project_view())


@router.get(
    "/training",
    response=replies.errors(404),
    openapi_extra={"responses": {200: {"description": "JSON Lines", "content": {"application/x-ndjson": {}}}}},
)
def get_training_data(
    request: HttpRequest, format: Format = "sft", runId: Id | None = None, target: Id | None = None
) -> StreamingHttpResponse:
    """Judged, untainted handoffs, with the column names of Hugging Face's TRL."""
    token = caller(request)
    if runId:
        run_for(token, runId)
    return training_response(token.project_id, format, runId, target)


def _aggregate(request: HttpRequest, since: str | None) -> Aggregate:
    project, moment = caller(request).project, moment_of("since", since)
    with figures_of(project) as figures:
        return figures.aggregate(moment)
