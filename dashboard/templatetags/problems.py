"""Parts of the problems feature that other pages include."""

from typing import Any

from django import template

from dashboard.accounts.access import Viewer
from dashboard.problems.usual import answers_context, route_context

register = template.Library()


@register.inclusion_tag("problems/usual.html")
def what_is_usual(viewer: Viewer, source: str, target: str) -> dict[str, Any]:
    return {"viewer": viewer, "project": viewer.project, **route_context(viewer.project, source, target)}


@register.inclusion_tag("problems/answers.html")
def unusual_answers(viewer: Viewer, source: str, target: str, code: str, path: str | None) -> dict[str, Any]:
    if code not in ("unusual_payload", "unusually_slow"):
        return {}
    return {"viewer": viewer, "project": viewer.project, **answers_context(viewer.project, source, target, code, path)}
