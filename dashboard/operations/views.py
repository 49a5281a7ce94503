"""Deleting a run."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.links import link
from dashboard.postmortems.models import PostMortem
from handoffs.actions.deletion import delete_runs, remove_rest
from handoffs.models import Role, RunRow
from handoffs.protocol.runs import Run
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write_alone


@require_http_methods(["GET", "HEAD", "POST"])
@project_page(Role.ADMIN)
def delete_run(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    project = viewer.project
    post_mortems = PostMortem.objects.filter(project=project, run_id=run_id)

    def delete(project_state: StoredProjectState) -> Run | None:
        run = _run(viewer, run_id)
        # An agent that waits on its socket would never hear that its question had gone.
        if run.waiting:
            return None
        post_mortems.delete()
        delete_runs(project.pk, [run_id])
        detail = f"Name: {run.name}\nEvents: {run.events}\nHandoffs: {run.packets}"
        audit.note(project, viewer.user.username, "deleted run", run_id, detail)
        return run

    if request.method == "POST" and (deleted := write_alone(project.pk, delete)):
        remove_rest(project.pk)
        messages.success(request, f"The run {deleted.name or run_id} was deleted.")
        return HttpResponseRedirect(link("runs", project.name))
    context = {"run": _run(viewer, run_id), "has_post_mortem": post_mortems.exists(), "section": "runs"}
    return render_page(request, viewer, "operations/delete_run.html", context, 409 if request.method == "POST" else 200)


def _run(viewer: Viewer, run_id: str) -> Run:
    row = RunRow.objects.filter(project=viewer.project, run_id=run_id).first()
    if row is None:
        raise Http404
    return row.run
