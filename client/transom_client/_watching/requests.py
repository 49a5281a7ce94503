"""Requests to Transom that leave no mark in the app's logs or traces, and the threads that make them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

import httpx

from .._settings import Settings, tls
from .notices import UNREACHABLE, say

_THREAD = "transom-watch"

logging.getLogger("httpx").addFilter(lambda record: record.threadName != _THREAD)


def in_background(work: Callable[[], object]) -> threading.Thread:
    def untraced() -> None:
        from opentelemetry import context

        # An app that traces its HTTP calls would otherwise make a span of each export, for ever.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True, context.Context()))
        work()

    thread = threading.Thread(target=untraced, name=_THREAD, daemon=True)
    thread.start()
    return thread


def new_client(timeout: float) -> httpx.Client:
    return httpx.Client(verify=tls(), timeout=timeout, limits=httpx.Limits(keepalive_expiry=30))


def send_heartbeat(client: httpx.Client, settings: Settings, trace_ids: list[str]) -> httpx.Response:
    return client.post(f"{settings.url}/v1/heartbeat", json={"traceIds": trace_ids}, headers=settings.headers)


def say_unreachable(settings: Settings, cause: object) -> None:
    if isinstance(cause, httpx.HTTPStatusError):
        cause = f"HTTP {cause.response.status_code}"
    say(f"Cannot reach Transom at {settings.url} ({cause}). The app runs on, and is watched once it can.", UNREACHABLE)
