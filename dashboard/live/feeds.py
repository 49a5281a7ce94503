"""Live pages. A feed renders one page whenever what it shows has changed, once for everybody who is looking at it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from django.http import Http404, QueryDict
from django.template.loader import render_to_string

from dashboard.accounts.access import Viewer
from dashboard.live.base_socket import RECHECK_SECONDS
from dashboard.server.threads import blocking
from handoffs import wakeups
from handoffs.actions.escalations import count_open
from handoffs.models import Role

logger = logging.getLogger(__name__)

Render = Callable[[Viewer, QueryDict], str]
Topics = Callable[[Viewer, QueryDict], Iterable[str]]

_SHORTEST_GAP = 0.03


@dataclass(frozen=True)
class LivePage:
    render: Render
    topics: Topics
    period: float
    personal: bool | Role
    role: Role


PAGES: dict[str, LivePage] = {}


def _whole_project(viewer: Viewer, query: QueryDict) -> list[str]:
    return [wakeups.project_topic(viewer.project.pk)]


def live_page(
    name: str,
    topics: Topics = _whole_project,
    period: float = RECHECK_SECONDS,
    personal: bool | Role = False,
    role: Role = Role.VIEWER,
) -> Callable[[Render], Render]:
    """Register a function that renders a page's out-of-band fragments.

    It is called when one of the topics is announced, and every `period` seconds. Viewers with the same role and query
    share one rendering, unless the page is `personal`: for everyone, or for those who have the role that it names.
    """

    def register(render: Render) -> Render:
        PAGES[name] = LivePage(render, topics, period, personal, role)
        return render

    return register


@live_page("frame", topics=lambda viewer, query: [])
def _frame(viewer: Viewer, query: QueryDict) -> str:
    """For a page that is not live itself. Every feed adds the inbox's count."""
    return ""


def live_url(viewer: Viewer, name: str, query: Mapping[str, object] | None = None) -> str:
    encoded = query.urlencode() if isinstance(query, QueryDict) else urlencode(query or {}, doseq=True)
    return f"/ws/p/{quote(viewer.project.name, safe='')}/{name}/?{encoded}"


class Feed:
    def __init__(self, page: LivePage, viewer: Viewer, query: QueryDict) -> None:
        self.html: str | None = None
        """The latest rendering, or None while there is none that can be trusted."""
        self.readers: set[asyncio.Event] = set()
        self._page, self._viewer, self._query = page, viewer, query
        self._watch = wakeups.Watch([*page.topics(viewer, query), wakeups.inbox_topic(viewer.project.pk)])
        self._task = asyncio.create_task(self._follow())

    def close(self) -> None:
        self._task.cancel()
        self._watch.__exit__(None, None, None)

    async def _follow(self) -> None:
        while True:
            started = time.monotonic()
            try:
                self.html = await blocking(self._render)
            except Exception:
                logger.exception("A live page could not be rendered")
                self.html = None
            for reader in self.readers:
                reader.set()
            # Changes that come meanwhile are coalesced, and a slow page leaves the server time for other work.
            await asyncio.sleep(max(_SHORTEST_GAP, min(1.0, (time.monotonic() - started) / 2)))
            await self._watch.wait(self._page.period)

    def _render(self) -> str:
        try:
            fragments = self._page.render(self._viewer, self._query)
        except Http404:
            fragments = ""
        count = {"open_escalations": count_open(self._viewer.project.pk), "oob": True}
        return fragments + render_to_string("inbox_count.html", count)


_feeds: dict[tuple[object, ...], Feed] = {}


@asynccontextmanager
async def subscribed(name: str, viewer: Viewer, query: QueryDict) -> AsyncIterator[tuple[Feed, asyncio.Event]]:
    """A feed, and an event that is set after each rendering. A slow reader skips renderings, and never queues them."""
    page = PAGES[name]
    is_personal = viewer.role.covers(page.personal) if isinstance(page.personal, Role) else page.personal
    key = (name, viewer.project.pk, viewer.role, viewer.user.pk if is_personal else None, query.urlencode())
    feed = _feeds.get(key) or _feeds.setdefault(key, Feed(page, viewer, query))
    rendered = asyncio.Event()
    feed.readers.add(rendered)
    if feed.html is not None:
        rendered.set()
    try:
        yield feed, rendered
    finally:
        feed.readers.discard(rendered)
        if not feed.readers:
            _feeds.pop(key).close()
