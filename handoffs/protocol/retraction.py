"""Taking back inferred events that later records proved wrong. Nothing that a sender said is ever taken back."""

from handoffs.protocol import apply, learning
from handoffs.protocol.deadlines import SLOW
from handoffs.protocol.events import Event
from handoffs.protocol.packets import Packet
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.runs import MARKS, Run
from handoffs.protocol.terms import read_terms, ruling_of


def forget(project_state: ProjectState, removed: list[Event]) -> None:
    """Undo what these events did, once they are out of the log."""
    learning.remember_replaced(project_state, removed)
    for event in removed:
        run = project_state.changed_run(event.run_id)
        run.events -= 1
        run.messages -= event.type == "message.posted"
    for run_id in {event.run_id for event in removed if event.type in MARKS}:
        _mark_again(project_state, project_state.run(run_id))
    for packet_id in dict.fromkeys(event.packet_id for event in removed if event.packet_id):
        if packet := project_state.packet(packet_id):
            _derive_again(project_state, packet)


def _mark_again(project_state: ProjectState, run: Run) -> None:
    """An earlier name or ending may still be in the log."""
    finish = run.finish
    run.named_at, run.name, run.tags, run.finish, run.summary = None, "", [], None, ""
    run.release = ""
    for event in project_state.marks_of(run.id):
        apply.mark(run, event)
    if run.finish != finish:
        apply.reopen_or_close(project_state, run)


def _derive_again(project_state: ProjectState, packet: Packet) -> None:
    logged = project_state.events_of(packet.id)
    events = [event for event in logged if event.type in apply.ON_PACKET]
    project_state.changing(packet)
    packet.terms, packet.filed, packet.compensated, packet.calls = None, True, False, None
    packet.steps, packet.tool_calls, packet.tools_used, packet.verdicts, packet.overdue = [], 0, [], {}, []
    packet.work_clock, packet.ran_long = None, any(each.type == SLOW and each.origin == "transom" for each in logged)
    for event in events:
        if event.type == "packet.created":
            ruling = ruling_of(event)
            packet.terms, packet.filed = read_terms(event, ruling, apply.contracts_of(project_state, ruling)), False
    for event in events:
        apply.absorb(project_state, packet, event)
    if events:
        project_state.state(packet)
    else:
        project_state.drop(packet)
