"""Watching an app through its OpenTelemetry spans. This module and `greeting` import nothing of the `otel` extra."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .._redaction import Redact
from .._settings import Settings
from . import greeting
from .notices import say

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

    from .sender import Sender

BUFFER_BYTES = 32 * 2**20

_sender: Sender | None = None


class Watch:
    """True if the app is watched."""

    def __init__(self, sender: Sender | None) -> None:
        self._sender = sender

    def __bool__(self) -> bool:
        return self._sender is not None

    def flush(self, timeout: float = 5) -> bool:
        """Send every span that has ended. False if some are still in the buffer."""
        return self._sender is None or self._sender.flush(timeout)


def watch(
    url: str | None = None,
    token: str | None = None,
    *,
    redact: Redact | None = None,
    tracer_provider: TracerProvider | None = None,
) -> Watch:
    """Show this process's agents in Transom as they work. It never raises: what is wrong is said once, on stderr.

    `tracer_provider` is needed only for one that was made earlier and is not the global one.
    """
    if _sender:
        url, token = url or _sender.settings.url, token or _sender.settings.token
    settings = Settings.read(url, token, BUFFER_BYTES)
    if (_sender and _sender.settings == settings) or greeting.may_watch(settings):
        return start(settings, redact, tracer_provider)
    return Watch(None)


def start(settings: Settings, redact: Redact | None, tracer_provider: TracerProvider | None = None) -> Watch:
    global _sender
    try:
        from . import exits, frameworks, providers
        from .sender import Sender

        first = _sender is None
        sender = _sender = _sender or Sender(settings)
        sender.settings, sender.redact = settings, redact or sender.redact
        if first:
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=sender.start_afresh)
            exits.flush_at_exit(sender.finish)
            frameworks.trace_when_imported(providers.join_all(sender))
        if tracer_provider:
            providers.join(tracer_provider, sender)
    except Exception as error:
        say(f"This app is not watched: {error!r}")
        return Watch(None)
    return Watch(sender)
