"""The pages of post-mortems."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import OuterRef, Prefetch, Subquery
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.models import Membership
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from dashboard.postmortems import replay
from dashboard.postmortems.contributions import contributions_to, list_topic
from dashboard.postmortems.draft import Draft
from dashboard.postmortems.models import Action, Part, PostMortem, Revision
from dashboard.postmortems.report import report_response
from handoffs import wakeups
from handoffs.models import RunRow
from handoffs.protocol.json_values import clean
from handoffs.queries.snapshots import Snapshot, snapshot

_A_PAGE, _MOST_ROWS = 25, 50


def run_for(viewer: Viewer, run_id: str) -> Snapshot:
    if found := snapshot(viewer.project, run_id):
        return found
    raise Http404


@project_page()
@require_safe
def post_mortems(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    frame = {"section": "post-mortems", "live_url": live_url(viewer, "post-mortems", request.GET)}
    return render_page(request, viewer, "postmortems/list.html", _list_context(viewer, request.GET) | frame)


@live_page("post-mortems", lambda viewer, query: [list_topic(viewer.project.pk)], personal=True)
def list_fragments(viewer: Viewer, query: QueryDict) -> str:
    return render_to_string("postmortems/list_body.html", _list_context(viewer, query) | {"oob": True})


@project_page()
@require_safe
def post_mortem(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    frame = {"section": "post-mortems", "live_url": live_url(viewer, "post-mortem", {"run": run_id})}
    return render_page(request, viewer, "postmortems/post_mortem.html", _context(viewer, run_id) | frame)


@live_page(
    "post-mortem", lambda viewer, query: [wakeups.run_topic(viewer.project.pk, query.get("run", ""))], personal=True
)
def post_mortem_fragments(viewer: Viewer, query: QueryDict) -> str:
    context = _context(viewer, clean(query.get("run", "")))
    return render_to_string("postmortems/post_mortem_body.html", context | {"oob": True})


@project_page()
@require_safe
def history(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    revisions = Revision.objects.filter(post_mortem__project=viewer.project, post_mortem__run_id=run_id).order_by("-id")
    page = Paginator(revisions, _A_PAGE).get_page(request.GET.get("page"))
    context = {"section": "post-mortems", "run": run_for(viewer, run_id).run, "page": page}
    return render_page(request, viewer, "postmortems/history.html", context)


@project_page()
@require_safe
def report(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    kind = request.GET.get("format")
    run = run_for(viewer, run_id)
    return report_response(viewer.project, run, "md" if kind == "md" else "html", download="view" not in request.GET)


@project_page()
@require_safe
def start_replay(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    """From the beginning, or with `?to=break`, at the first break."""
    found = run_for(viewer, run_id)
    at = replay.moment_of_break(found) if request.GET.get("to") == "break" else None
    return redirect(link("run", viewer.project.name, run_id, at=at or found.order.seqs[0]))


@project_page()
@require_safe
def replay_steps(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    return JsonResponse(replay.steps(run_for(viewer, run_id)))


def _context(viewer: Viewer, run_id: str) -> dict[str, Any]:
    draft, written = Draft(run_for(viewer, run_id)), contributions_to(viewer.project.pk, run_id)
    members = Membership.objects.filter(project=viewer.project).values_list("user__username", flat=True)
    # In a long run, only the packets near the trouble are offered here. Any other is reached from its own view.
    offered = sorted(
        draft.scene.handoffs, key=lambda each: (each is not draft.broken, not each.on_path, not each.codes)
    )
    return {
        "viewer": viewer,
        "project": viewer.project,
        "run": draft.run,
        "draft": draft,
        "written": written,
        "parts": [(Part.CAUSE, written.cause), (Part.NOTES, written.notes)],
        "comments": [(each, draft.handoffs.get(each.packet_id)) for each in written.comments],
        "people": sorted({viewer.user.username, *members}),
        "offered": sorted(offered[:_MOST_ROWS], key=lambda each: each.sent),
        "most": _MOST_ROWS,
    }


def _list_context(viewer: Viewer, query: QueryDict) -> dict[str, Any]:
    show = query.get("show") if query.get("show") in ("open", "mine") else "all"
    open_actions = Action.objects.filter(done=False)
    if show == "mine":
        open_actions = open_actions.filter(owner__iexact=viewer.user.username)
    found = PostMortem.objects.filter(project=viewer.project).order_by("-id")
    if show != "all":
        found = found.filter(pk__in=open_actions.values("post_mortem"))
    causes = Revision.objects.filter(post_mortem=OuterRef("pk"), part=Part.CAUSE).order_by("-id")
    runs = RunRow.objects.filter(project=viewer.project, run_id=OuterRef("run_id"))
    listed = found.annotate(cause=Subquery(causes.values("text")[:1]), title=Subquery(runs.values("name")[:1]))
    listed = listed.prefetch_related(Prefetch("actions", open_actions, "open_actions"))
    return {
        "viewer": viewer,
        "project": viewer.project,
        "show": show,
        "page": Paginator(listed, _A_PAGE).get_page(query.get("page")),
    }
