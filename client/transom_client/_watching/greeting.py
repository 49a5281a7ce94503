"""Finding out whether an app can be watched, and saying where."""

from __future__ import annotations

import os
from importlib import import_module

from .._settings import Settings
from .notices import UNREACHABLE, say
from .requests import in_background, new_client, say_unreachable, send_heartbeat

_PATIENCE = 2.0
_EXTRA = ("wrapt", "opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.common")


def may_watch(settings: Settings) -> bool:
    """A server that is away does not rule it out, since it may be starting beside the app."""
    problem = _local_problem(settings) or _refusal(settings)
    if problem:
        say(f"This app is not watched: {problem}")
    return not problem


def _local_problem(settings: Settings) -> str | None:
    if problem := settings.problem():
        return f"{problem}."
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return "OTEL_SDK_DISABLED switches off all tracing."
    try:
        for module in _EXTRA:
            import_module(module)
    except ImportError:
        return "it needs pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-common wrapt"
    return None


def _refusal(settings: Settings) -> str | None:
    refusals: list[str] = []

    def greet() -> None:
        try:
            with new_client(timeout=10) as client:
                reply = send_heartbeat(client, settings, [])
            if reply.status_code in (401, 403):
                refusals.append(f"Transom at {settings.url} refused the token. {reply.json()['message']}")
            else:
                say(f"Watch at {settings.url}{reply.raise_for_status().json()['page']}")
        except Exception as error:
            say_unreachable(settings, error)

    # A thread, because no timeout covers the lookup of a name.
    thread = in_background(greet)
    thread.join(_PATIENCE)
    if thread.is_alive():
        say(
            f"Transom at {settings.url} has not answered yet. The app runs on, and is watched once it does.",
            UNREACHABLE,
        )
    return refusals[0] if refusals else None
