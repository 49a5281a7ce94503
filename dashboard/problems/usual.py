"""What is usual on a route, as pages show it, and what a person can say about it."""

from typing import Any

from django.contrib import messages
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from dashboard.accounts.access import Viewer, project_page
from dashboard.links import link
from handoffs.formats.contract_files import as_yaml
from handoffs.models import ContractRow, Learning, Project, Role
from handoffs.problems import answers
from handoffs.problems.models import State
from handoffs.problems.queries import problems_of
from handoffs.protocol.contracts import ANYONE
from handoffs.protocol.deadlines import LEAST_SLOW, TIMES_USUAL
from handoffs.protocol.fields import MAX_NAME
from handoffs.protocol.json_values import clean
from handoffs.protocol.payload_shapes import TYPE_WORDS, field_name, paths_of, schema_requiring
from handoffs.protocol.routes import ANY_ID, ENOUGH, Route, ends_of, route_key
from handoffs.protocol.timestamps import MILLISECOND
from handoffs.store import routes

_MOST_PROBLEMS = 10


def route_context(project: Project, source: str, target: str) -> dict[str, Any]:
    """For problems/usual.html."""
    key = route_key(source, target)
    route = _route(project, key)
    paths = paths_of(route.shape) if route.shape and route.handoffs >= ENOUGH else ()
    p95 = None if route.p95_ms is None else route.p95_ms * MILLISECOND
    return {
        "source": source,
        "target": target,
        "shared_as": ends_of(key) if ends_of(key) != (source, target) else None,
        "route": route,
        "enough": ENOUGH,
        "fields": [(path, field_name(path), TYPE_WORDS[shape.type]) for path, shape in paths],
        "p95": p95,
        "slow_after": None if p95 is None else max(LEAST_SLOW, TIMES_USUAL * p95),
        "learning": Learning.objects.filter(project=project).first() or Learning(),
        "problems": problems_of(project.pk).filter(route=key, state=State.OPEN).order_by("-count")[:_MOST_PROBLEMS],
    }


def answers_context(project: Project, source: str, target: str, code: str, path: str | None) -> dict[str, Any]:
    """For problems/answers.html, beside an `unusual_payload` or `unusually_slow` finding."""
    key = route_key(source, target)
    route, context = _route(project, key), {"source": source, "target": target, "path": path or ""}
    if code == "unusually_slow":
        return context | {"expected": route.p95_ms is not None}
    if route.shape is None or path is None or path not in dict(paths_of(route.shape)):
        return context | {"expected": False}
    ends = [ANYONE if ANY_ID in end else end for end in ends_of(key)]
    named = "-to-".join(end.replace(ANY_ID, "any") for end in ends_of(key))
    name = f"{named}-{field_name(path)}".replace("@", "-")[:MAX_NAME]
    newest = ContractRow.objects.filter(project=project, name=name).aggregate(version=Max("version"))["version"]
    contract = {
        "name": name,
        "version": (newest or 0) + 1,
        "route": {"source": ends[0], "target": ends[1]},
        "onViolation": "warn",
        "payloadSchema": schema_requiring(route.shape, path),
    }
    return context | {"expected": True, "contract": as_yaml(contract)}


@project_page(Role.APPROVER)
@require_POST
def accept(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    path = clean(request.POST.get("path", "")) or None
    answers.accept_as_normal(viewer.project.pk, _key(request), path, viewer.sender)
    said = f"{field_name(path)} is optional on this route" if path else "This route’s usual time is learned afresh"
    messages.success(request, f"{said} from now on. Earlier findings stay as they were.")
    return _back(request, viewer)


@project_page(Role.APPROVER)
@require_POST
def restart(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    answers.learn_again(viewer.project.pk, _key(request), viewer.sender)
    messages.success(request, f"This route is learned again from its next {ENOUGH} handoffs.")
    return _back(request, viewer)


@project_page(Role.ADMIN)
@require_POST
def switch_learning(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    if (choice := request.POST.get("learning")) in ("on", "off"):
        answers.switch_learning(viewer.project.pk, choice == "on", viewer.sender)
        messages.success(request, f"Learning is {choice}.")
    return _back(request, viewer)


def _route(project: Project, key: str) -> Route:
    return routes.load(project.pk, [key]).get(key) or Route()


def _key(request: HttpRequest) -> str:
    return route_key(*(clean(request.POST.get(end, ""))[:MAX_NAME] for end in ("source", "target")))


def _back(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    page = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(page, {request.get_host()})
    return redirect(page if is_ours else link("problems", viewer.project.name))
