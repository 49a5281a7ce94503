"""The lines to paste for each way of sending to Transom."""

import json
import shlex
from typing import NamedTuple

from django import template
from django.http import HttpRequest

from dashboard.accounts.access import Viewer
from dashboard.links import public_url
from handoffs.ingest.submit import limits
from handoffs.models import Role

register = template.Library()

_HOOKS = (
    *("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"),
    *("SubagentStart", "SubagentStop", "Stop", "StopFailure", "PermissionDenied", "SessionEnd"),
)


class Sources(NamedTuple):
    origin: str
    project: str
    """Quoted for a shell."""
    hooks: str
    may_import: bool
    largest_file: int


@register.simple_tag(takes_context=True)
def sources(context: template.Context, viewer: Viewer) -> Sources:
    request: HttpRequest | None = context.get("request")
    origin = request.build_absolute_uri("/").removesuffix("/") if request else public_url()
    may_import = viewer.role.covers(Role.AGENT)
    return Sources(origin, shlex.quote(viewer.project.name), hook_settings(origin), may_import, limits().import_bytes)


def hook_settings(origin: str) -> str:
    """For Claude Code's settings.json. Only a request for permission may keep it waiting."""
    handler = {
        "type": "http",
        "url": f"{origin}/api/v1/hooks/claude-code",
        "headers": {"Authorization": "Bearer $TRANSOM_TOKEN"},
        "allowedEnvVars": ["TRANSOM_TOKEN"],
    }
    waits = {hook: handler | {"timeout": 600 if hook == "PermissionRequest" else 5} for hook in _HOOKS}
    lines = (f'  "{hook}": {json.dumps([{"hooks": [each]}])}' for hook, each in waits.items())
    return '{"hooks": {\n' + ",\n".join(lines) + "\n}}"
