from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from dashboard.access import projects_of
from dashboard.accounts.sign_in_links import redeem
from dashboard.links import link
from handoffs.models import RunRow


@login_required
def home(request: HttpRequest) -> HttpResponse:
    """Go to the project in which something happened last."""
    assert isinstance(request.user, User)

    def last_active(project_id: int) -> int:
        return (
            RunRow.objects.filter(project_id=project_id).order_by("-updated").values_list("updated", flat=True).first()
            or 0
        )

    project = max(projects_of(request.user), key=lambda each: last_active(each.pk), default=None)
    if project is None:
        raise Http404
    return redirect(link("runs", project.name))


@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := redeem(secret):
        login(request, user, "django.contrib.auth.backends.ModelBackend")
    elif not request.user.is_authenticated:
        messages.error(request, "That link was used already or has expired. `transom login-link` prints a new one.")
    return redirect("home")
