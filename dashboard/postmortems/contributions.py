"""Reading and changing what people have added to a post-mortem."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import transaction

from dashboard.accounts.access import Viewer
from dashboard.postmortems.models import Action, Comment, Part, PostMortem, Revision
from dashboard.postmortems.text_merge import merge
from handoffs import wakeups


class Conflict(Exception):
    def __init__(self, message: str, fields: dict[str, dict[str, str]]) -> None:
        """For each field, what is `stored` now and what is `proposed` in its place."""
        self.message, self.fields = message, fields


@dataclass(frozen=True)
class Contributions:
    post_mortem: PostMortem | None = None
    cause: Revision | None = None
    notes: Revision | None = None
    actions: list[Action] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)


def contributions_to(project_id: int, run_id: str) -> Contributions:
    found = PostMortem.objects.filter(project_id=project_id, run_id=run_id).first()
    if found is None:
        return Contributions()
    cause, notes = (found.revisions.filter(part=part).last() for part in (Part.CAUSE, Part.NOTES))
    return Contributions(found, cause, notes, list(found.actions.all()), list(found.comments.all()))


def list_topic(project_id: int) -> str:
    return f"post-mortems:{project_id}"


@contextmanager
def editing(viewer: Viewer, run_id: str) -> Iterator[PostMortem]:
    """The run's post-mortem, started if need be and held against other editors. Open pages are told afterwards."""
    with transaction.atomic():
        post_mortem, _ = PostMortem.objects.select_for_update().get_or_create(
            project=viewer.project, run_id=run_id, defaults={"started_by": viewer.user.username}
        )
        yield post_mortem
    wakeups.announce([wakeups.run_topic(viewer.project.pk, run_id), list_topic(viewer.project.pk)])


def revise(post_mortem: PostMortem, part: Part, text: str, opened: str, by: str) -> None:
    """`opened` is the text that the writer started from. Raises Conflict if someone has changed the same lines."""
    latest = post_mortem.revisions.filter(part=part).last()
    saved = latest.text if latest else ""
    merged = merge(opened, saved, text)
    if latest and merged.overlapped:
        message = f"Not saved yet: {latest.written_by} wrote in the same place. Both texts are now in the editor."
        raise Conflict(message, {"text": {"stored": saved, "proposed": merged.text}})
    if merged.text != saved:
        post_mortem.revisions.create(part=part, text=merged.text, written_by=by)
