"""/ws/p/<project>/<page>/: pushes a live page's fragments to a signed-in browser."""

import time

from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.http import QueryDict
from django.http.request import split_domain_port, validate_host

from dashboard.accounts.access import Viewer, viewer_of
from dashboard.accounts.sessions import signed_in_user
from dashboard.live.base_socket import ACCESS_ENDED, RECHECK_SECONDS, Socket
from dashboard.live.feeds import PAGES, subscribed
from dashboard.server.threads import blocking
from handoffs import wakeups

_HEARTBEAT_SECONDS = 8
_ROLE_CHANGED = 4409


class PageSocket(Socket):
    async def connect(self) -> None:
        self.route = self.scope["url_route"]["kwargs"]
        if not self._is_same_origin() or self.route["page"] not in PAGES:
            await self.close()
            return
        viewer = await blocking(self._viewer)
        # A browser is not told why a handshake failed, so a stranger is let in only to be given the reason.
        await self.accept()
        if viewer is None:
            await self.close(ACCESS_ENDED)
        else:
            self.viewer: Viewer | None = viewer
            self.start(self._push(viewer))
            self.start(self._guard_access(viewer))

    def _is_same_origin(self) -> bool:
        """Cookies go with any page's WebSocket, even one on another port of this host."""
        origin, host = self.header(b"origin"), self.header(b"host")
        if origin and origin in settings.CSRF_TRUSTED_ORIGINS:
            return True
        return origin in (f"http://{host}", f"https://{host}") and validate_host(
            split_domain_port(host)[0], settings.ALLOWED_HOSTS
        )

    def _viewer(self) -> Viewer | None:
        session = SessionStore(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME))
        viewer = viewer_of(signed_in_user(session), self.route["project"])
        return viewer if viewer and viewer.role.covers(PAGES[self.route["page"]].role) else None

    async def _push(self, viewer: Viewer) -> None:
        sent, sent_at = None, 0.0
        async with subscribed(self.route["page"], viewer, QueryDict(self.scope["query_string"])) as (feed, rendered):
            while await rendered.wait() and self.viewer:
                rendered.clear()
                if feed.html is None:
                    # The page then says that it is not live, and tries again.
                    await self.close(4500)
                    return
                if feed.html != sent or time.monotonic() - sent_at > _HEARTBEAT_SECONDS:
                    message = '{"type":"heartbeat"}' if feed.html == sent else feed.html
                    sent, sent_at = feed.html, time.monotonic()
                    await self.send(message)

    async def _guard_access(self, viewer: Viewer) -> None:
        with wakeups.Watch([wakeups.ACCESS]) as watch:
            while (now := self.viewer) and now.role == viewer.role:
                await watch.wait(RECHECK_SECONDS)
                self.viewer = await blocking(self._viewer)
        self.viewer = None
        await self.close(_ROLE_CHANGED if now else ACCESS_ENDED)
