"""The ASGI application."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from ipaddress import ip_address
from typing import Any

from asgiref.sync import ThreadSensitiveContext
from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver, path

from dashboard.api import health, long_polls
from dashboard.api.agent_socket import AgentSocket
from dashboard.links import routable
from dashboard.live.base_socket import Socket
from dashboard.live.page_socket import PageSocket
from dashboard.server import direct_replies, sender_thread

socket_urls = [
    path("ws/v1/events", AgentSocket.as_asgi()),
    path("ws/p/<id:project>/<slug:page>/", CookieMiddleware(PageSocket.as_asgi())),
]
_router = ProtocolTypeRouter(
    {"http": get_asgi_application(), "websocket": URLRouter([*socket_urls, path("<path:unknown>", Socket.as_asgi())])}
)
_for_senders: Any = sender_thread.Handler()
_WAITS = re.compile(rb"/api/v1/(escalations/[^/]+|hooks/claude-code)")
_SHARED_THREAD = ThreadPoolExecutor(1, "middleware")
"""Django gives each request a thread for its middleware. The routes that wait share this one, and never block it."""
# Importing the views is what registers their live pages.
get_resolver().check()
direct_replies.poll_routes.append(long_polls.begin_if_usual)


async def application(scope: dict[str, Any], receive: Any, send: Any) -> Any:
    if scope["type"] == "http" and scope["raw_path"] == b"/healthz":
        return await health.answer_probe(scope, send)
    if scope["raw_path"] == b"/metrics":
        # Probes call a server by its own address, which no list of allowed hosts can foresee.
        scope = scope | {"headers": [(key, b"localhost" if key == b"host" else each) for key, each in scope["headers"]]}
    scope = scope | {"path": routable(scope["raw_path"]), "client": _client(scope)}
    if scope.get("method") == "POST" and scope["raw_path"] in sender_thread.PATHS:
        async with sender_thread.if_free():
            return await _for_senders(scope, receive, send)
    is_waiting = _WAITS.fullmatch(scope["raw_path"])
    async with ThreadSensitiveContext(executor=_SHARED_THREAD) if is_waiting else nullcontext():
        return await _router(scope, receive, send)


def _client(scope: dict[str, Any]) -> Any:
    """Each proxy appends the address that it heard from. Anything further left is the client's own claim."""
    if not settings.TRANSOM_PROXIES:
        return scope.get("client")
    chain = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for").split(b",")
    try:
        return [str(ip_address(chain[-settings.TRANSOM_PROXIES].strip().decode())), 0]
    except (IndexError, ValueError):
        return scope.get("client")
