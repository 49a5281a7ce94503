"""Who may see what. Pages and their sockets reach a project only through `viewer_of`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.contrib.auth.models import AnonymousUser, User
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from handoffs.actions.escalations import count_open
from handoffs.models import Project, Role
from handoffs.protocol.events import Sender
from handoffs.queries.snapshots import current_packet_id, current_run_id

P = ParamSpec("P")


@dataclass(frozen=True)
class Viewer:
    """A signed-in person, in a project that they may see."""

    user: User
    project: Project
    role: Role

    @property
    def may_decide(self) -> bool:
        return self.role.covers(Role.APPROVER)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def sender(self) -> Sender:
        return Sender(self.user.username, f"user:{self.user.pk}", "person")

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise PermissionDenied(f"This needs the {role} role in {self.project.name}, and yours is {self.role}.")


def projects_of(user: User) -> QuerySet[Project]:
    joined = user.memberships.in_force().values("project")
    projects = Project.objects.all() if user.is_superuser else Project.objects.filter(pk__in=joined)
    return projects.order_by("name")


def viewer_of(user: User | AnonymousUser, project_name: str) -> Viewer | None:
    if not isinstance(user, User):
        return None
    if user.is_superuser:
        project = Project.objects.filter(name=project_name).first()
        return Viewer(user, project, Role.ADMIN) if project else None
    member = user.memberships.in_force().select_related("project").filter(project__name=project_name).first()
    return Viewer(user, member.project, Role(member.role)) if member else None


def project_page(
    role: Role = Role.VIEWER,
) -> Callable[[Callable[Concatenate[HttpRequest, Viewer, P], HttpResponseBase]], Callable[..., HttpResponseBase]]:
    """For a view under /p/<project>/, which is given the Viewer in place of the project's name."""

    def decorate(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def guarded(request: HttpRequest, project: str, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return redirect_to_login(request.get_full_path().replace("%25", "%"))
            viewer = viewer_of(request.user, project)
            if viewer is None:
                raise Http404
            viewer.require(role)
            # Inference may have replaced a packet or a run since its address was given out.
            if "packet_id" in arguments:
                arguments["packet_id"] = current_packet_id(viewer.project, arguments["packet_id"])
            if "run_id" in arguments:
                arguments["run_id"] = current_run_id(viewer.project, arguments["run_id"])
            response = view(request, viewer, **arguments)
            add_never_cache_headers(response)
            return response

        guarded.role = role  # type: ignore[attr-defined]
        return guarded

    return decorate


def personal_page(view: Callable[[HttpRequest, User], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """For a view outside any project, which is given the signed-in user."""

    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not isinstance(request.user, User):
            return redirect_to_login(request.get_full_path())
        response = view(request, request.user)
        add_never_cache_headers(response)
        return response

    guarded.personal = True  # type: ignore[attr-defined]
    return guarded


def render_page(
    request: HttpRequest, viewer: Viewer, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Render a template that extends base.html."""
    frame = {
        "viewer": viewer,
        "project": viewer.project,
        "projects": projects_of(viewer.user),
        "open_escalations": count_open(viewer.project.pk),
    }
    return render(request, template, frame | context, status=status)
