"""Playing the demo's story through the real write path."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable

from django.db import connection

from dashboard.demo.script import CONTRACTS, Beat, Story
from handoffs import clock
from handoffs.actions.contracts import store_contracts
from handoffs.ingest import submit
from handoffs.models import EventRow, PacketRow, Project, RunRow
from handoffs.protocol import timestamps
from handoffs.protocol.contracts import read_contract
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.refusals import Refused
from handoffs.queries.packet_details import details_of
from handoffs.store.writer import Unavailable

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 5
_SENDER = Sender("demo", "demo")
_EARLIER_ORDERS = range(88201, 88213)
_playing: set[str] = set()
_lock = threading.Lock()


def start_demo() -> None:
    """Play the demo, or carry on with the runs that were still playing when the server stopped."""
    project = Project.objects.filter(is_demo=True).first()
    if project is None:
        name = "transom-demo" if Project.objects.filter(name="demo").exists() else "demo"
        project = Project.objects.create(name=name, is_demo=True)
    store_contracts(project.pk, [read_contract(name, 1, body) for name, body in CONTRACTS.items()], _SENDER)
    if not RunRow.objects.filter(project=project).exists():
        _record_history(project)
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
        story = Story(max([*_EARLIER_ORDERS, *_orders(project)]) + 1, goes_wrong=True)
        _send(project, [next(story.opening()).event])
        _start(project, story)
    return story.run_id


def _orders(project: Project, **wanted: bool) -> list[int]:
    run_ids = RunRow.objects.filter(project=project, run_id__regex=r"^refund-[0-9]{5,9}$", **wanted)
    return [int(run_id.removeprefix("refund-")) for run_id in run_ids.values_list("run_id", flat=True)]


def _record_history(project: Project) -> None:
    """A week of runs that went well, to compare the bad one with and to draw figures from."""
    events = []
    for order in _EARLIER_ORDERS:
        story, at = (
            Story(order, goes_wrong=False),
            clock.now() - (_EARLIER_ORDERS.stop - order) * 13 * 3600 * timestamps.SECOND,
        )
        for pause, event in (*story.opening(), *story.ending({"amount": story.amount, "currency": "EUR"})):
            at += int(pause * (0.8 + order % 5 / 5) * timestamps.SECOND)
            events.append(event | {"timestamp": timestamps.iso(at)})
    _send(project, events)


def _start(project: Project, story: Story) -> None:
    _playing.add(story.run_id)
    threading.Thread(target=_play, args=(project, story), name="demo", daemon=True).start()


def _play(project: Project, story: Story) -> None:
    try:
        # Unavailable means that the server is stopping, and the next start carries on from here.
        with contextlib.suppress(Unavailable, PacketRow.DoesNotExist):
            _perform(project, story.opening())
            _perform(project, story.ending(_wait_for_the_gate(project, story.refund_id)))
    except Exception:
        logger.exception("The demo stopped")
    finally:
        _playing.discard(story.run_id)
        connection.close()


def _perform(project: Project, beats: Iterable[Beat]) -> None:
    for pause, event in beats:
        if not EventRow.objects.filter(project=project, event_id=fingerprint(event)).exists():
            time.sleep(pause)
            _send(project, [event])


def _wait_for_the_gate(project: Project, packet_id: str) -> Json | None:
    while (row := PacketRow.objects.get(project=project, packet_id=packet_id)).delivery == "held":
        connection.close()
        time.sleep(0.3)
    (detail,) = details_of(project.pk, [row.packet])
    return None if row.status == "cancelled" else detail.fields["payload"]


def _send(project: Project, events: list[Json]) -> None:
    items = submit.read_items(event | {"eventId": fingerprint(event)} for event in events)
    for refusal in submit.submit(project.pk, items, _SENDER).result().refused:
        raise Refused(refusal["code"], refusal["message"])
