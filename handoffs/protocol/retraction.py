"""Taking back inferred events that later records proved wrong. Nothing that a sender said is ever taken back."""

from handoffs.protocol import ledger
from handoffs.protocol.books import Books
from handoffs.protocol.events import Event
from handoffs.protocol.packets import Packet
from handoffs.protocol.runs import MARKS, Run
from handoffs.protocol.terms import read_terms, ruling_of


def forget(books: Books, removed: list[Event]) -> None:
    """Undo what these events did, once they are out of the log."""
    for event in removed:
        run = books.changed_run(event.run_id)
        run.events -= 1
        run.messages -= event.type == "message.posted"
    for run_id in {event.run_id for event in removed if event.type in MARKS}:
        _mark_again(books, books.run(run_id))
    for packet_id in dict.fromkeys(event.packet_id for event in removed if event.packet_id):
        if packet := books.packet(packet_id):
            _derive_again(books, packet)


def _mark_again(books: Books, run: Run) -> None:
    """An earlier name or ending may still be in the log."""
    finish = run.finish
    run.named_at, run.name, run.tags, run.finish, run.summary = None, "", [], None, ""
    for event in books.marks_of(run.id):
        ledger.mark(run, event)
    if run.finish != finish:
        ledger.reopen_or_close(books, run)


def _derive_again(books: Books, packet: Packet) -> None:
    events = [event for event in books.events_of(packet.id) if event.type in ledger.ON_PACKET]
    books.changing(packet)
    packet.terms, packet.filed, packet.compensated = None, True, False
    packet.steps, packet.tool_calls, packet.tools_used, packet.verdicts, packet.overdue = [], 0, [], {}, []
    for event in events:
        if event.type == "packet.created":
            ruling = ruling_of(event)
            packet.terms, packet.filed = read_terms(event, ruling, ledger.contracts_of(books, ruling)), False
    for event in events:
        ledger.absorb(books, packet, event)
    if events:
        books.state(packet)
    else:
        books.drop(packet)
