"""The ASGI application."""

from ipaddress import ip_address
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.sessions import CookieMiddleware
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import get_resolver, path

from dashboard.api.agent_socket import AgentSocket
from dashboard.links import routable
from dashboard.live.base_socket import Socket
from dashboard.live.page_socket import PageSocket

socket_urls = [
    path("ws/v1/events", AgentSocket.as_asgi()),
    path("ws/p/<id:project>/<slug:page>/", CookieMiddleware(PageSocket.as_asgi())),
]
_router = ProtocolTypeRouter(
    {"http": get_asgi_application(), "websocket": URLRouter([*socket_urls, path("<path:unknown>", Socket.as_asgi())])}
)
# Importing the views is what registers their live pages.
get_resolver().check()


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["raw_path"] in (b"/healthz", b"/metrics"):
        # Probes call a server by its own address, which no list of allowed hosts can foresee.
        scope = scope | {"headers": [(key, b"localhost" if key == b"host" else each) for key, each in scope["headers"]]}
    await _router(scope | {"path": routable(scope["raw_path"]), "client": _client(scope)}, receive, send)


def _client(scope: dict[str, Any]) -> Any:
    """Each proxy appends the address that it heard from. Anything further left is the client's own claim."""
    if not settings.TRANSOM_PROXIES:
        return scope.get("client")
    chain = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for").split(b",")
    try:
        return [str(ip_address(chain[-settings.TRANSOM_PROXIES].strip().decode())), 0]
    except (IndexError, ValueError):
        return scope.get("client")
