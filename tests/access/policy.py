"""Who may use which route. The walk finds the routes itself, and holds one that is not named here to the defaults:

- it needs a member of the project, or one of its tokens;
- any of them may read it, unless its `@project_page` or `@live_page` asks for more;
- only an admin may send it anything but a GET.

A route is spelt as in its `path()`, without the converters.
"""

PUBLIC = {
    "healthz",
    "metrics",  # It has a token of its own, and is off without one.
    "sign-in/",
    "sign-in/<secret>/",
    "sign-out/",
    # These finish a sign-in, so they look at the session themselves.
    "second-factor/",
    "second-factor/new/",
    "sso/",
    "sso/connect/",
    "sso/callback/",
    "invitations/<secret>/",
    ".well-known/jwks.json",
    "api/v1/docs",
    "api/v1/openapi.json",
}

WRITERS = {
    "api/v1/events": "agent",
    "api/v1/imports": "agent",
    "api/v1/hooks/claude-code": "agent",
    "v1/traces": "agent",
    "v1/heartbeat": "agent",
    "api/v1/escalations/<escalation_id>/decision": "approver",
    "api/v1/packets/<packet_id>/verdict": "approver",
    "p/<project>/inbox/<escalation_id>/decide/": "approver",
    "p/<project>/inbox/<escalation_id>/edit/": "approver",
    "api/v1/problems/<problem_id>/state": "approver",
    "p/<project>/problems/<problem_id>/state/": "approver",
    "p/<project>/usual/normal/": "approver",
    "p/<project>/usual/restart/": "approver",
    "p/<project>/rooms/<name>/": "approver",
    "p/<project>/agents/<name>/": "approver",
    "p/<project>/runs/<run_id>/verdict/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/start/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/write/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/comments/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/comments/<number>/remove/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/actions/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/actions/<number>/": "approver",
    "p/<project>/runs/<run_id>/post-mortem/actions/<number>/remove/": "approver",
    "p/<project>/demo/play/": "approver",
    "p/<project>/contract-draft/": "viewer",  # It tries a draft out, and stores nothing.
}
"""The least role that may POST, PUT, PATCH or DELETE, where that is not admin."""

ADMIN_READS = ("p/<project>/settings/tokens/", "p/<project>/settings/audit", "p/<project>/settings/notifications/")
"""Routes that start with one of these must be closed to everyone else, whatever their decorator says."""

NEEDS_NO_EXAMPLE = {"p/<project>/demo/play/"}
"""Routes that rightly answer 404 to an admin who asks for the objects in `world.py`."""
