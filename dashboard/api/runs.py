"""Runs and their packets."""

from itertools import dropwhile

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from ninja import Field, Query, Router, Schema
from pydantic import BaseModel

from dashboard.api import replies
from dashboard.api.auth import caller, packet_for, run_for
from dashboard.api.errors import reply
from dashboard.api.requests import CleanText, Paging, Seq, body_as, documented_body, moment_of, page
from dashboard.server.threads import streamed
from handoffs.actions.escalations import judge
from handoffs.actions.tokens import sender_of
from handoffs.ingest.exports import export_lines
from handoffs.models import Role, RunRow, Token
from handoffs.problems.queries import filter_runs
from handoffs.problems.reviewing import READER_SECONDS, catch_up
from handoffs.protocol.fields import Text, VerdictName
from handoffs.protocol.json_values import Json, brief
from handoffs.queries.calls import call_view, calls_of, with_content
from handoffs.queries.packet_details import details_of, packet_view
from handoffs.queries.snapshots import Snapshot, snapshot
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms, by_room

router = Router(tags=["Runs and packets"])


class VerdictBody(BaseModel):
    verdict: VerdictName
    notes: Text | None = None


class RunFilters(Schema):
    release: CleanText | None = None
    brokenBy: CleanText | None = Field(None, description="The agent that the first break blames")
    problemId: CleanText | None = None
    since: str | None = Field(None, description="Of the run's last event or, with `problemId`, of a packet that has it")
    until: str | None = Field(None, description="As `since`, and not included")


@router.get("/runs", response={**replies.errors(), 200: replies.Page[replies.Run]})
def list_runs(request: HttpRequest, paging: Query[Paging], only: Query[RunFilters]) -> HttpResponse:
    """Newest first. Each filter is exact."""
    project = caller(request).project
    if only.release or only.brokenBy or only.problemId:
        catch_up(project.pk, READER_SECONDS)
    rows = RunRow.objects.filter(project=project, opened__lt=paging.cursor or 2**63 - 1).order_by("-opened")
    since, until = moment_of("since", only.since), moment_of("until", only.until)
    rows = filter_runs(project.pk, rows, only.release, only.brokenBy, only.problemId, since=since, until=until)
    placed = placements(project.pk)
    runs = (snapshot(project, run_id) for run_id in rows.values_list("run_id", flat=True)[: paging.size + 1])
    return page(paging, filter(None, runs), lambda run: _run_view(run, placed), lambda run: run.run.first_seq)


@router.get("/runs/{id:run_id}", response={**replies.errors(404), 200: replies.Run})
def get_run(request: HttpRequest, run_id: str, at: Seq | None = None) -> HttpResponse:
    run = run_for(caller(request), run_id, at)
    return reply(_run_view(run, placements(run.project_id)))


@router.get("/runs/{id:run_id}/packets", response={**replies.errors(404), 200: replies.Page[replies.Packet]})
def list_packets(request: HttpRequest, run_id: str, paging: Query[Paging], at: Seq | None = None) -> HttpResponse:
    """In order of creation. With `at`, as they stood after the event with that `seq`."""
    run = run_for(caller(request), run_id, at)
    packets = iter(run.packets.values())
    if paging.cursor:
        packets = dropwhile(lambda packet: packet.first_seq != paging.cursor, packets)
        next(packets, None)
    rooms = assign_rooms(run, placements(run.project_id))
    return page(
        paging,
        details_of(run.project_id, packets),
        lambda each: packet_view(run, each, rooms),
        lambda each: each.packet.first_seq,
    )


@router.get(
    "/runs/{id:run_id}/export",
    response=replies.errors(404),
    openapi_extra={"responses": {200: {"description": "JSON Lines", "content": {"application/x-ndjson": {}}}}},
)
def export_run(request: HttpRequest, run_id: str) -> StreamingHttpResponse:
    """The log, with the contracts that it used. An admin's import of it restores the run exactly."""
    return export_response(run_for(caller(request), run_id))


def export_response(run: Snapshot) -> StreamingHttpResponse:
    response = StreamingHttpResponse(streamed(export_lines(run)), content_type="application/x-ndjson")
    response["Content-Disposition"] = content_disposition_header(True, f"{slugify(run.run.title) or 'run'}.jsonl") or ""
    return response


@router.get("/packets/{id:packet_id}", response={**replies.errors(404), 200: replies.Packet})
def get_packet(request: HttpRequest, packet_id: str) -> HttpResponse:
    return _packet(caller(request), packet_id)


@router.get("/packets/{id:packet_id}/calls", response={**replies.errors(404), 200: replies.Page[replies.Call]})
def list_calls(request: HttpRequest, packet_id: str, paging: Query[Paging]) -> HttpResponse:
    """The model and tool calls that were made for the packet, oldest first."""
    (run, packet), start = packet_for(caller(request), packet_id), paging.cursor or 0
    calls = with_content(run.project_id, calls_of(run, packet)[start:])
    return page(paging, enumerate(calls, start + 1), lambda each: call_view(each[1]), lambda each: each[0])


@router.post(
    "/packets/{id:packet_id}/verdict",
    response={**replies.errors(400, 403, 404, 413), 200: replies.Packet},
    openapi_extra=documented_body(VerdictBody.model_json_schema()),
)
def judge_packet(request: HttpRequest, packet_id: str) -> HttpResponse:
    """A person's verdict, which overrides all others."""
    token = caller(request, Role.APPROVER)
    _, packet = packet_for(token, packet_id)
    body = body_as(request, VerdictBody)
    judge(token.project_id, packet.id, sender_of(token, "person"), body.verdict, brief(body.notes or "", 100_000))
    return _packet(token, packet_id)


def _packet(token: Token, packet_id: str) -> HttpResponse:
    run, packet = packet_for(token, packet_id)
    (detail,) = details_of(run.project_id, [packet])
    return reply(packet_view(run, detail, assign_rooms(run, placements(run.project_id))))


def _run_view(snapshot: Snapshot, placed: dict[str, str]) -> Json:
    run, first_break = snapshot.run, snapshot.lineage.first_break
    return {
        "runId": run.id,
        "name": run.title,
        "tags": run.tags,
        "release": run.release or None,
        "finished": run.finished,
        "counts": {"events": run.events, "packets": run.packets, "messages": run.messages},
        "rooms": [{"name": name, "agents": agents} for name, agents in by_room(assign_rooms(snapshot, placed)).items()],
        "usage": snapshot.usage.view() if snapshot.usage else None,
        "firstBreak": first_break.view() if first_break else None,
    }
