"""Sending a reply that has not been through Django's middleware."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse

_JSON = [(b"content-type", b"application/json")]
_SAFETY = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]
if settings.SECURE_HSTS_SECONDS:
    _SAFETY.append((b"strict-transport-security", b"max-age=%d" % settings.SECURE_HSTS_SECONDS))


async def send_response(response: HttpResponse, send: Any) -> None:
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send_body(response.content, send, response.status_code, headers)


async def send_body(body: bytes, send: Any, status: int = 200, headers: list[tuple[bytes, bytes]] = _JSON) -> None:
    headers = [*headers, *_SAFETY, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
