"""Problems: one cause across runs."""

from collections.abc import Iterator
from typing import Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel

from dashboard.api import replies
from dashboard.api.auth import caller
from dashboard.api.errors import missing, reply
from dashboard.api.requests import Paging, body_as, documented_body, page
from handoffs.actions.tokens import sender_of
from handoffs.models import Role, Token
from handoffs.problems import models
from handoffs.problems.answers import set_state
from handoffs.problems.models import State
from handoffs.problems.queries import problem_view, problems_of
from handoffs.problems.reviewing import READER_SECONDS, catch_up
from handoffs.protocol.json_values import Json
from handoffs.queries.packet_details import details_of, packet_view
from handoffs.queries.snapshots import snapshot
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms

router = Router(tags=["Problems"])

StateName = Literal["open", "watched", "resolved", "ignored"]


class Problem(BaseModel):
    """`count` is of packets, and `message` is the latest one's. An id in an agent's name is written as `*`."""

    problemId: str
    title: str
    code: str
    source: str
    target: str
    path: str | None
    message: str
    state: StateName
    reason: str | None
    count: int
    firstSeenAt: str
    lastSeenAt: str
    firstRelease: str | None
    returned: bool


class StateBody(BaseModel):
    state: Literal["open", "resolved", "ignored"]


@router.get("/problems", response={**replies.errors(), 200: replies.Page[Problem]})
def list_problems(request: HttpRequest, paging: Query[Paging], state: StateName | None = None) -> HttpResponse:
    """Newest first. Those that are only `watched` are listed if you ask for that state."""
    project_id = caller(request).project_id
    catch_up(project_id, READER_SECONDS)
    found = problems_of(project_id).filter(pk__lt=paging.cursor or 2**63 - 1).order_by("-pk")
    found = found.filter(state=state) if state else found.exclude(state=State.WATCHED)
    return page(paging, found[: paging.size + 1], problem_view, lambda each: each.pk)


@router.get("/problems/{id:problem_id}", response={**replies.errors(404), 200: Problem})
def get_problem(request: HttpRequest, problem_id: str) -> HttpResponse:
    return reply(problem_view(_problem_for(caller(request), problem_id)))


@router.get("/problems/{id:problem_id}/packets", response={**replies.errors(404), 200: replies.Page[replies.Packet]})
def list_problem_packets(request: HttpRequest, problem_id: str, paging: Query[Paging]) -> HttpResponse:
    """The latest to be counted first."""
    token = caller(request)
    occurrences = _problem_for(token, problem_id).occurrences.filter(pk__lt=paging.cursor or 2**63 - 1)
    placed = placements(token.project_id)

    def views() -> Iterator[tuple[int, Json]]:
        for each in occurrences.order_by("-pk")[: paging.size + 1]:
            if (run := snapshot(token.project, each.run_id)) and (packet := run.packets.get(each.packet_id)):
                (detail,) = details_of(token.project_id, [packet])
                yield each.pk, packet_view(run, detail, assign_rooms(run, placed))

    return page(paging, views(), lambda each: each[1], lambda each: each[0])


@router.post(
    "/problems/{id:problem_id}/state",
    response={**replies.errors(400, 403, 404, 413), 200: Problem},
    openapi_extra=documented_body(StateBody.model_json_schema()),
)
def set_problem_state(request: HttpRequest, problem_id: str) -> HttpResponse:
    """A resolved problem opens again with its next packet. An ignored one does not."""
    token = caller(request, Role.APPROVER)
    _problem_for(token, problem_id)
    set_state(token.project_id, problem_id, State(body_as(request, StateBody).state), sender_of(token, "person"))
    return reply(problem_view(_problem_for(token, problem_id)))


def _problem_for(token: Token, problem_id: str) -> models.Problem:
    catch_up(token.project_id, READER_SECONDS)
    if problem := problems_of(token.project_id).filter(problem_id=problem_id).first():
        return problem
    raise missing("problem", problem_id)
