"""The demo's events and spans take the same path as any agent's."""

from collections.abc import Iterable

from handoffs.formats.records import Record
from handoffs.ingest import submit
from handoffs.ingest.traces import take_spans
from handoffs.models import Project
from handoffs.protocol.events import Sender
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.refusals import Refused

SENDER = Sender("demo", "demo")


def send_events(project: Project, events: Iterable[Json]) -> None:
    items = submit.read_items(event | {"eventId": fingerprint(event)} for event in events)
    _check(submit.submit(project.pk, items, SENDER).result())


def send_spans(project: Project, spans: Iterable[Record]) -> None:
    _check(take_spans(project.pk, [*spans], SENDER))


def _check(receipt: submit.Receipt) -> None:
    for refusal in receipt.refused:
        raise Refused(refusal["code"], refusal["message"])
