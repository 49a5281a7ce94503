"""Runbooks: what a person should know and do when a room or an agent needs them, written in Markdown."""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from django.db.models import F, Q
from django.utils.safestring import SafeString

from rooms.models import Runbook, Subject

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

LONGEST = 20_000


def runbooks_for(project_id: int, room: str | None, agents: Collection[str] = ()) -> list[Runbook]:
    """The room's runbook and then its agents', leaving out those that are empty."""
    wanted = Q(subject=Subject.ROOM, name=room or "") | Q(subject=Subject.AGENT, name__in=agents)
    return list(Runbook.objects.filter(wanted, project_id=project_id).exclude(text="").order_by("-subject", "name"))


def write_runbook(project_id: int, subject: Subject, name: str, text: str, by: str) -> None:
    first = {"text": text, "written_by": by}
    later = first | {"revision": F("revision") + 1}
    Runbook.objects.update_or_create(later, first, project_id=project_id, subject=subject, name=name)


@lru_cache(maxsize=64)
def markdown(text: str) -> SafeString:
    tokens = _parser().parse(text)
    for token in tokens:
        # A table's alignment comes as a style attribute, which the Content-Security-Policy forbids.
        token.attrs.pop("style", None)
    return SafeString(_parser().renderer.render(tokens, _parser().options, {}))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Raw HTML is shown as text, and an image as a link: a page loads nothing from another host.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
