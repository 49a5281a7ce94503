"""Playing the demo's story through the real write path."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable

from django.db import connection

from dashboard.demo.history import EARLIER_ORDERS, send_history
from dashboard.demo.script import CONTRACTS, Beat, Story
from dashboard.demo.sending import SENDER, send_events
from handoffs import clock
from handoffs.actions.contracts import store_contracts
from handoffs.models import EventRow, PacketRow, Project, RunRow
from handoffs.protocol.contracts import read_contract
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.queries.packet_details import details_of
from handoffs.store.writer import Unavailable

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 5
_playing: set[str] = set()
_lock = threading.Lock()


def start_demo() -> None:
    """Play the demo, or carry on with the runs that were still playing when the server stopped."""
    project = Project.objects.filter(is_demo=True).first()
    if project is None:
        name = "transom-demo" if Project.objects.filter(name="demo").exists() else "demo"
        project = Project.objects.create(name=name, is_demo=True)
    store_contracts(project.pk, [read_contract(name, 1, body) for name, body in CONTRACTS.items()], SENDER)
    send_history(project, clock.now())
    unfinished = _orders(project, finished=False)[:MOST_AT_ONCE]
    for order in unfinished:
        _start(project, Story(order, goes_wrong=True))
    if not unfinished:
        play_again(project)


def play_again(project: Project) -> str | None:
    """The new run's id, or None if too many are waiting for a decision already."""
    with _lock:
        if len(_playing) >= MOST_AT_ONCE:
            return None
        story = Story(max([*EARLIER_ORDERS, *_orders(project)]) + 1, goes_wrong=True)
        send_events(project, [next(story.opening()).event])
        _start(project, story)
    return story.run_id


def _orders(project: Project, **wanted: bool) -> list[int]:
    run_ids = RunRow.objects.filter(project=project, run_id__regex=r"^refund-[0-9]{5,9}$", **wanted)
    return [int(run_id.removeprefix("refund-")) for run_id in run_ids.values_list("run_id", flat=True)]


def _start(project: Project, story: Story) -> None:
    _playing.add(story.run_id)
    threading.Thread(target=_play, args=(project, story), name="demo", daemon=True).start()


def _play(project: Project, story: Story) -> None:
    try:
        # Unavailable means that the server is stopping, and the next start carries on from here.
        with contextlib.suppress(Unavailable, PacketRow.DoesNotExist):
            perform(project, story.opening())
            perform(project, story.ending(_wait_for_the_gate(project, story.refund_id)))
    except Exception:
        logger.exception("The demo stopped")
    finally:
        _playing.discard(story.run_id)
        connection.close()


def perform(project: Project, beats: Iterable[Beat]) -> None:
    """Goes on after the last beat that was sent, as an earlier release's story may have had other beats before it."""
    left = list(beats)
    ids = [fingerprint(beat.event) for beat in left]
    sent = EventRow.objects.filter(project=project, event_id__in=ids).values_list("event_id", flat=True)
    for pause, event in left[max(map(ids.index, sent), default=-1) + 1 :]:
        time.sleep(pause)
        send_events(project, [event])


def _wait_for_the_gate(project: Project, packet_id: str) -> Json | None:
    while (row := PacketRow.objects.get(project=project, packet_id=packet_id)).delivery == "held":
        connection.close()
        time.sleep(0.3)
    (detail,) = details_of(project.pk, [row.packet])
    return None if row.status == "cancelled" else detail.fields["payload"]
