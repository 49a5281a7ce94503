"""Deleting a run."""

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.links import link
from dashboard.postmortems.models import PostMortem
from handoffs.actions.deletion import delete_runs
from handoffs.models import Role, RunRow
from handoffs.protocol.runs import Run
from handoffs.store import sql


@require_http_methods(["GET", "HEAD", "POST"])
@project_page(Role.ADMIN)
def delete_run(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    project = viewer.project
    post_mortems = PostMortem.objects.filter(project=project, run_id=run_id)
    if request.method == "POST":
        with transaction.atomic():
            sql.lock_project(project.pk)
            run = _run(viewer, run_id)
            # An agent that waits on its socket would never hear that its question had gone.
            if not run.waiting:
                post_mortems.delete()
                delete_runs(project.pk, [run_id])
                detail = f"Name: {run.name}\nEvents: {run.events}\nPackets: {run.packets}"
                audit.note(project, viewer.user.username, "deleted run", run_id, detail)
                messages.success(request, f"The run {run.name or run_id} was deleted.")
                return HttpResponseRedirect(link("runs", project.name))
    context = {"run": _run(viewer, run_id), "has_post_mortem": post_mortems.exists(), "section": "runs"}
    return render_page(request, viewer, "operations/delete_run.html", context, 409 if request.method == "POST" else 200)


def _run(viewer: Viewer, run_id: str) -> Run:
    row = RunRow.objects.filter(project=viewer.project, run_id=run_id).first()
    if row is None:
        raise Http404
    return row.run
