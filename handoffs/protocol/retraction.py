"""Taking back inferred events that later records proved wrong. Nothing that a sender said is ever taken back."""

from more_itertools import map_reduce

from handoffs.protocol import apply, calls, learning
from handoffs.protocol.call_details import ENDS, STARTS
from handoffs.protocol.deadlines import SLOW
from handoffs.protocol.events import Event
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.runs import MARKS, Run
from handoffs.protocol.terms import read_terms, ruling_of


def forget(project_state: ProjectState, removed: list[Event]) -> None:
    """Undo what these events did, once they are out of the log."""
    learning.remember_replaced(project_state, removed)
    uncount(project_state, removed)
    for run_id in {event.run_id for event in removed if event.type in MARKS}:
        _mark_again(project_state, project_state.run(run_id))
    by_packet = map_reduce(removed, lambda event: event.packet_id or "")
    packets = [packet for packet_id in by_packet if packet_id and (packet := project_state.packet(packet_id))]
    keeping = {each.id for each in packets if calls.has_many(each) and _only_starts(by_packet[each.id])}
    project_state.load_events_of(each.id for each in packets if each.id not in keeping)
    for packet in packets:
        _derive_again(project_state, packet, by_packet[packet.id], packet.id in keeping)


def uncount(project_state: ProjectState, removed: list[Event]) -> None:
    """Enough for calls, if `forget` is to follow for another call of their packet."""
    for event in removed:
        run = project_state.changed_run(event.run_id)
        run.events -= 1
        run.messages -= event.type == "message.posted"


def _only_starts(removed: list[Event]) -> bool:
    """Of calls, as only a start can be undone by itself."""
    return not any(event.type in ENDS for event in removed)


def _mark_again(project_state: ProjectState, run: Run) -> None:
    """An earlier name or ending may still be in the log."""
    finish = run.finish
    run.named_at, run.name, run.tags, run.finish, run.summary = None, "", [], None, ""
    run.release = ""
    for event in project_state.marks_of(run.id):
        apply.mark(run, event)
    if run.finish != finish:
        apply.reopen_or_close(project_state, run)


def _derive_again(project_state: ProjectState, packet: Packet, removed: list[Event], keep_calls: bool) -> None:
    logged = project_state.events_of(packet.id, with_calls=not keep_calls)
    events = [event for event in logged if event.type in apply.ON_PACKET]
    project_state.changing(packet)
    calls.clear(packet, keep_calls)
    for start in (each for each in removed if keep_calls and each.type in STARTS):
        calls.forget_start(packet, start)
    packet.terms, packet.filed, packet.compensated, packet.verdicts, packet.overdue = None, True, False, {}, []
    packet.work_clock, packet.ran_long = None, any(each.type == SLOW and each.origin == "transom" for each in logged)
    for event in events:
        if event.type == "packet.created":
            ruling = ruling_of(event)
            packet.terms, packet.filed = read_terms(event, ruling, apply.contracts_of(project_state, ruling)), False
    for event in events:
        apply.absorb(project_state, packet, event)
    if events or packet.tool_calls or (packet.calls and packet.calls.model_calls):
        project_state.state(packet)
    else:
        project_state.drop(packet)
