"""The request cards on a run's page, whose head includes inbox/assets.html."""

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from dashboard.accounts.access import Viewer
from dashboard.inbox.cards import Request
from handoffs.queries.snapshots import Snapshot

MOST_OPEN = 3
_MOST_SETTLED = 5


def last_settled(run: Snapshot) -> int:
    return max((each.settled_seq or 0 for each in run.escalations.values()), default=0)


def cards(viewer: Viewer, run: Snapshot, settled_before: str) -> list[SafeString]:
    """Those settled since the page was opened, at `last_settled`, stay, so that no other slides into their place."""
    since = int(settled_before) if settled_before.isdecimal() and len(settled_before) < 19 else last_settled(run)
    shown, waiting = [], 0
    for each in run.escalations.values():
        if waiting < MOST_OPEN and (each.state == "open" or (each.settled_seq or 0) > since):
            shown.append(each)
            waiting += each.state == "open"
    dropped = {each.id for each in [each for each in shown if each.state != "open"][:-_MOST_SETTLED]}
    requests = (Request(viewer, each) for each in shown if each.id not in dropped)
    return [render_to_string("inbox/card.html", {"it": each, "compact": True}) for each in requests]
