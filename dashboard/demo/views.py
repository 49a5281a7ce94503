from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from dashboard.accounts.access import Viewer, project_page
from dashboard.demo.player import MOST_AT_ONCE, play_again
from dashboard.links import link
from handoffs.models import Role


@project_page(Role.APPROVER)
@require_POST
def play(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    if not viewer.project.is_demo:
        raise Http404
    if run_id := play_again(viewer.project):
        return redirect(link("run", viewer.project.name, run_id))
    messages.warning(request, f"{MOST_AT_ONCE} demo runs are playing or waiting already. Decide one of them first.")
    return redirect(link("inbox", viewer.project.name))
