"""The ways into replay and post-mortems from the run page and the packet view."""

from typing import Any

from django import template

from dashboard.accounts.access import Viewer
from dashboard.postmortems.models import Comment, PostMortem
from handoffs.models import EventRow
from handoffs.protocol.json_values import clean
from handoffs.queries.snapshots import Snapshot
from handoffs.queries.verdicts import is_disputed, verdicts_by_people

register = template.Library()

_MOST_COMMENTS = 50


@register.inclusion_tag("postmortems/run_actions.html")
def run_actions(viewer: Viewer, snapshot: Snapshot) -> dict[str, Any]:
    started = PostMortem.objects.filter(project=viewer.project, run_id=snapshot.run.id).exists()
    return {**_shared(viewer, snapshot), "started": started}


@register.inclusion_tag("postmortems/replay_bar.html")
def replay_bar(viewer: Viewer, snapshot: Snapshot, at: int) -> dict[str, Any]:
    happened = snapshot.order.seqs if snapshot.at is None else snapshot.order.seqs[: snapshot.order.count_up_to(at)]
    latest = EventRow.objects.filter(project=viewer.project, seq__in=happened[-1:])
    event = latest.values("type", "actor", "packet_id", "at").first()
    packet = snapshot.packets.get(event["packet_id"] or "") if event else None
    kind = clean(event["type"]) if event else ""
    return {**_shared(viewer, snapshot), "event": event, "kind": kind, "packet": packet}


@register.inclusion_tag("postmortems/packet_review.html")
def packet_review(viewer: Viewer, snapshot: Snapshot, packet_id: str) -> dict[str, Any]:
    comments = Comment.objects.filter(
        post_mortem__project=viewer.project, post_mortem__run_id=snapshot.run.id, packet_id=packet_id
    )
    packet = snapshot.packets[packet_id]
    verdicts = verdicts_by_people(snapshot.project_id, [packet]).get(packet_id, [])
    return {
        **_shared(viewer, snapshot),
        "packet": packet,
        "broken": packet_id in snapshot.lineage.broken,
        "verdicts": verdicts,
        "disputed": is_disputed(verdicts),
        "comments": list(comments.order_by("-id")[:_MOST_COMMENTS])[::-1],
    }


def _shared(viewer: Viewer, snapshot: Snapshot) -> dict[str, Any]:
    return {"viewer": viewer, "project": viewer.project, "run": snapshot.run}
