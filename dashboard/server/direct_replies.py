"""Replies that have not been through Django's middleware."""

import json
from collections.abc import Callable, Iterable
from http.client import responses
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from handoffs.store.writer import Unavailable

_SAFETY = [("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY")]
if settings.SECURE_HSTS_SECONDS:
    _SAFETY.append(("Strict-Transport-Security", f"max-age={settings.SECURE_HSTS_SECONDS}"))

SERVER_NAME = "transom"

Reply = Callable[[int, Iterable[tuple[str, str]], bytes], None]
"""Takes a status, headers and a body."""

poll_routes: list[Callable[[bytes, dict[bytes, bytes], Reply], Callable[[], None] | None]] = []
"""Each is offered a long poll's target and headers. One that takes it replies later, and returns what calls it off."""


async def send_response(response: HttpResponse, send: Any) -> None:
    headers = [*response.items(), *_SAFETY, ("Content-Length", str(len(response.content)))]
    encoded = [(name.encode(), value.encode()) for name, value in headers]
    await send({"type": "http.response.start", "status": response.status_code, "headers": encoded})
    await send({"type": "http.response.body", "body": response.content})


def whole_reply(version: bytes, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
    lines = "\r\n".join(map(": ".join, [*headers, *_SAFETY, ("Server", SERVER_NAME)]))
    head = f" {status} {responses[status]}\r\n{lines}\r\nContent-Length: {len(body)}\r\n\r\n"
    return version + head.encode() + body


def last_reply(refusal: Unavailable, content: tuple[str, bytes] | None = None) -> bytes:
    """For a connection that is then closed. `content` is a type and a body, in place of the API's own."""
    usual = "application/json", json.dumps({"code": refusal.code, "message": refusal.message}).encode()
    content_type, body = content or usual
    headers = [("Connection", "close"), ("Content-Type", content_type)]
    headers += [("Retry-After", str(refusal.retry_after))] if refusal.retry_after else []
    return whole_reply(b"HTTP/1.1", refusal.status, headers, body)
