"""Applying a stored event to a project's state. Nothing here decides or reads a clock, so the log can be replayed."""

import msgspec

from handoffs.protocol import calls, timestamps
from handoffs.protocol.call_details import CALLS
from handoffs.protocol.checks import Checks
from handoffs.protocol.contracts import Contract
from handoffs.protocol.deadlines import SLOW, Finish
from handoffs.protocol.escalations import DECISIONS, STATE_AFTER, Escalation
from handoffs.protocol.event_schemas import DETAILS
from handoffs.protocol.events import APPROVAL_ADDED, RULES_APPLIED, Event
from handoffs.protocol.json_values import brief, clean
from handoffs.protocol.packet_state import PERSON
from handoffs.protocol.packets import GateResult, Packet, Release, Step, Verdict, Violation
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.redaction import is_redacted
from handoffs.protocol.runs import MARKS, Presence, Run
from handoffs.protocol.steps import read_step, remember
from handoffs.protocol.terms import is_recorded, read_terms, ruling_of, verify, versions

ON_PACKET = frozenset(
    kind
    for kind in DETAILS
    if kind.startswith(("packet.", "gate.", "model.", "tool.", "verification.", "escalation.raised"))
)
"""The events that show a packet to exist."""

RESTORE_GRACE = 30 * timestamps.SECOND
"""No deadline fires this soon after an event was restored, as the answer may be further down the file."""


def apply(project_state: ProjectState, event: Event) -> None:
    run = project_state.changed_run(event.run_id)
    count(run, event)
    if event.packet_id and event.type in ON_PACKET:
        _on_packet(project_state, run, event, event.packet_id)
    if event.type in (APPROVAL_ADDED, RULES_APPLIED):
        _on_open_escalation(project_state, event)
    elif event.type.startswith("escalation.") and event.type in DETAILS:
        _on_escalation(project_state, run, event)
    elif event.type in ("agent.joined", "message.posted") and event.actor:
        note_presence(project_state, event, event.actor)
    elif event.type == SLOW and event.origin == "transom" and (packet := project_state.packet(event.packet_id or "")):
        project_state.changing(packet)
        packet.ran_long = True
    elif event.type in MARKS:
        finish = run.finish
        mark(run, event)
        if run.finish != finish:
            reopen_or_close(project_state, run)


def mark(run: Run, event: Event) -> None:
    if event.type == "run.started" and (run.named_at is None or event.at >= run.named_at):
        run.named_at, run.name = event.at, brief(event.details.get("name", ""), 200)
        run.tags = [brief(tag, 100) for tag in event.details.get("tags", ())[:100]]
        if type(release := event.details.get("release")) in (str, int, float):
            run.release = brief(release, 200).strip()
    elif event.type == "run.finished" and (run.finish is None or event.at >= run.finish.at):
        run.finish, run.summary = Finish(event.at, event.seq), brief(event.details.get("summary", ""), 1000)


def count(run: Run, event: Event) -> None:
    run.events += 1
    run.messages += event.type == "message.posted"
    if not 0 < run.first_seq <= event.seq:
        run.first_seq = event.seq
    if event.seq > run.last_seq:
        run.last_seq = event.seq
    if event.received > run.updated:
        run.updated = event.received
    if event.origin == "sender":
        at = event.at
        if run.started_at is None or at < run.started_at:
            run.started_at = at
        if run.last_at is None or at > run.last_at:
            run.last_at = at


def reopen_or_close(project_state: ProjectState, run: Run) -> None:
    for packet in project_state.unfinished(run.id):
        project_state.changing(packet)
        if packet.has_claims:
            project_state.state(packet)


def contracts_of(project_state: ProjectState, ruling: GateResult) -> list[Contract]:
    return [contract for ref in ruling.contracts if (contract := project_state.contract(ref))]


def _on_packet(project_state: ProjectState, run: Run, event: Event, packet_id: str) -> None:
    packet = project_state.packet(packet_id)
    known = packet is not None
    if packet is None:
        packet = Packet(packet_id, run.id, event.at, event.seq, filed=True)
        run.packets += 1
    project_state.changing(packet)
    if "delegableTools" in event.details or "claims" in event.details:
        run.needs_lineage = True
    if "discarded" in event.details:
        run.has_repairs = True
    if event.named_run:
        packet.filed = False
    if "restoredAt" in event.stamps:
        packet.not_before = timestamps.parse(event.stamps["restoredAt"]) + RESTORE_GRACE
    if event.type != "packet.created":
        absorb(project_state, packet, event)
    else:
        _create(project_state, run, packet, event, known)
    for escalation_id in run.stranded.pop(packet_id, ()) if run.stranded else ():
        _spread(project_state, escalation_id)
    if packet.has_claims:
        project_state.state(packet)


def _create(project_state: ProjectState, run: Run, packet: Packet, event: Event, has_history: bool) -> None:
    ruling = ruling_of(event)
    terms = packet.terms = read_terms(event, ruling, contracts_of(project_state, ruling))
    packet.filed = False
    run.has_repairs |= terms.retry_of is not None
    if run.first_created_at is None or terms.at < run.first_created_at:
        run.first_created_at, run.first_objective = terms.at, terms.objective
    if run.last_created_at is None or terms.at > run.last_created_at:
        run.last_created_at = terms.at
    if has_history:
        # What came before its creation can only now be checked against its terms.
        keep_calls = calls.has_many(packet)
        calls.clear(packet, keep_calls)
        for earlier in project_state.events_of(packet.id, with_calls=not keep_calls):
            if earlier.seq < event.seq:
                absorb(project_state, packet, earlier)
        for escalation_id in list(packet.waits):
            _spread(project_state, escalation_id)


def absorb(project_state: ProjectState, packet: Packet, event: Event) -> None:
    details = event.details
    if event.at < packet.first_at:
        packet.first_at = event.at
    if event.type in CALLS:
        calls.note_call(packet, event)
    if step := read_step(event):
        step.in_hold = packet.was_held and (packet.release is None or event.seq < packet.release.seq)
        if lost := event.stamps.get("lostTo"):
            step.lost = True
            packet.lost_to = packet.lost_to or msgspec.convert(lost["violations"], list[Violation])
            packet.lost_key_to = packet.lost_key_to or lost["duplicateOf"]
        if packet.terms:
            _check(project_state, packet, step, event)
        remember(packet, step)
        if step.kind == "tool":
            packet.tool_calls += 1
            if "toolName" in details and (tool := clean(details["toolName"])) not in packet.tools_used:
                packet.tools_used.append(tool)
    elif event.type == "verification.verdict":
        verifier = brief(details.get("verifierId", ""), 100)
        key = PERSON if event.origin == "person" else f"{event.sender_id}/{verifier}"
        if key not in packet.verdicts or event.at >= packet.verdicts[key].at:
            by = event.sent_by if event.origin == "person" else verifier or event.actor or event.sent_by
            packet.verdicts[key] = Verdict(details["verdict"], by, brief(details.get("notes", "")), event.at, event.seq)
    elif event.type == "packet.compensated":
        packet.compensated = True
    elif event.type == "packet.overdue" and details["deadline"] not in packet.overdue:
        packet.overdue.append(details["deadline"])
        packet.overdue_reason = brief(details.get("reason", ""))


def _check(project_state: ProjectState, packet: Packet, step: Step, event: Event) -> None:
    """Hold a step against the packet's terms while its event is at hand."""
    terms, details = packet.terms, event.details
    assert terms is not None
    if packet.work_clock is None and step.begins_work and not step.in_hold and packet.usual_ms is not None:
        packet.work_clock = event.received
    if step.kind == "ack" and not step.in_hold:
        if "checksum" in details and not has_right_checksum(project_state, packet, event):
            step.wrong_checksum = brief(details["checksum"], 20)
        if "references" in details:
            seen = versions(details["references"]).items()
            step.stale = sorted((uri, read) for uri, read in seen if terms.references.get(uri, read) != read)
    elif step.ending and step.value == "completed" and terms.verified and not _lacks_output(event):
        result, checks = (details, event.checks) if step.has_result else ({}, Checks())
        step.ending.check = verify(
            project_state.event(terms.seq).details, contracts_of(project_state, terms.ruling), result, checks
        )
    elif step.kind == "assign" and event.seq > terms.seq:
        earlier_targets = {each.value for each in packet.steps if each.kind == "assign"}
        if step.value not in (None, terms.target, *earlier_targets):
            packet.ack_clock, packet.work_clock, packet.ran_long = event.received, None, False


def has_right_checksum(project_state: ProjectState, packet: Packet, acknowledged: Event) -> bool:
    assert packet.terms is not None
    is_edited = packet.release is not None and packet.release.edited
    seq, known = packet.release.seq if packet.release and is_edited else packet.terms.seq, acknowledged.checks.received
    if seq not in known:
        holder = project_state.event(seq)
        payload = holder.details.get("proposal" if is_edited else "payload")
        # The receiver may have been handed the original of a redacted payload, which we cannot check against.
        known[seq] = acknowledged.details["checksum"].lower() == holder.checks.checksum(payload) or is_redacted(payload)
    return known[seq]


def _lacks_output(result: Event) -> bool:
    return result.inferred and not is_recorded(result.details, "output")


def note_presence(project_state: ProjectState, event: Event, agent: str) -> None:
    presence = project_state.presence(event.run_id, agent) or Presence(event.run_id, agent, event.at)
    project_state.presences[event.run_id, agent] = project_state.changes.presences[event.run_id, agent] = presence
    presence.first_at = min(presence.first_at, event.at)
    details = event.details
    if event.type == "message.posted" and (presence.said_at is None or event.at >= presence.said_at):
        presence.said_at, presence.said = event.at, brief(details.get("text", ""), 160)
    elif event.type == "agent.joined":
        room = details.get("room")
        if room and room not in presence.rooms:
            presence.rooms.append(room)
        if room and (presence.joined_at is None or event.at >= presence.joined_at):
            presence.joined_at, presence.room = event.at, room
        presence.role = brief(details.get("role", ""), 160) or presence.role


def _on_escalation(project_state: ProjectState, run: Run, event: Event) -> None:
    escalation_id = event.details["escalationId"]
    escalation = project_state.escalation(escalation_id) or Escalation(escalation_id, run.id, "open")
    was_waiting = escalation.state == "open" and escalation.raised_seq is not None
    if event.type == "escalation.collected":
        escalation.collected = True
    elif event.type == "escalation.raised":
        _raise(project_state, escalation, event)
    elif escalation.state == "open":
        _settle(project_state, escalation, event)
    elif event.type == "escalation.withdrawn" and escalation.withdrawn_at is not None:
        escalation.withdrawn_at = min(escalation.withdrawn_at, event.at)
    project_state.escalations[escalation_id] = project_state.changes.escalations[escalation_id] = escalation
    is_waiting = escalation.state == "open" and escalation.raised_seq is not None
    project_state.changed_run(escalation.run_id).waiting += is_waiting - was_waiting
    if event.type != "escalation.collected":
        _spread(project_state, escalation_id)


def _on_open_escalation(project_state: ProjectState, event: Event) -> None:
    # An old log may hold a sender's event of one of these types, from before they were reserved.
    escalation = project_state.escalation(event.details["escalationId"]) if event.origin != "sender" else None
    if escalation and escalation.state == "open":
        (escalation.add_approval if event.type == APPROVAL_ADDED else escalation.meet_rules)(event)
        project_state.changes.escalations[escalation.id] = escalation


def _raise(project_state: ProjectState, escalation: Escalation, event: Event) -> None:
    details = event.details
    packet = project_state.packet(event.packet_id) if event.packet_id else None
    escalation.run_id, escalation.packet_id, escalation.raised_seq = event.run_id, event.packet_id, event.seq
    escalation.raised_at, escalation.opened = event.at, event.received
    escalation.asker = event.actor or (project_state.state(packet).target if packet else None)
    escalation.question = brief(details.get("question", ""), 500)
    escalation.allow = [each for each in DECISIONS if each in details.get("allow", DECISIONS)]
    if "expiresInMs" in details:
        escalation.expires = event.received + int(details["expiresInMs"] * timestamps.MILLISECOND)
    if "restoredAt" in event.stamps:
        escalation.not_before = timestamps.parse(event.stamps["restoredAt"]) + RESTORE_GRACE
    if packet:
        project_state.changing(packet)
        at_gate = packet.terms.ruling.escalation_id if packet.terms else None
        if packet.terms and at_gate == escalation.id:
            escalation.at_gate, escalation.raised_at = True, packet.terms.at
        latest = packet.waits.get(packet.escalation_id or "")
        # The gate does not share a sender's clock, so its escalation is placed by arrival.
        if latest is None or event.at >= latest.raised_at or at_gate in (escalation.id, packet.escalation_id):
            packet.escalation_id = escalation.id
    elif event.actor:
        note_presence(project_state, event, event.actor)


def _settle(project_state: ProjectState, escalation: Escalation, event: Event) -> None:
    escalation.settled, escalation.settled_seq = event.received, event.seq
    if event.type == "escalation.decided":
        escalation.decision, escalation.decided_by = event.details["decision"], event.sent_by
        escalation.state, escalation.note = STATE_AFTER[event.details["decision"]], brief(event.details.get("note", ""))
    else:
        escalation.state = event.type.removeprefix("escalation.")
        escalation.withdrawn_at = event.at if event.origin == "sender" else None
    if escalation.at_gate and escalation.packet_id and (packet := project_state.packet(escalation.packet_id)):
        release(project_state, packet, escalation)


def release(project_state: ProjectState, packet: Packet, escalation: Escalation) -> None:
    """End a hold. A withdrawal releases nothing: the packet stays shut however its steps are later ordered."""
    if escalation.state not in ("open", "withdrawn") and escalation.settled_seq and escalation.settled:
        project_state.changing(packet)
        by, edited = escalation.decided_by or "", escalation.decision == "edit"
        packet.release = Release(
            escalation.state, escalation.settled_seq, escalation.settled, by, escalation.note, edited
        )


def _spread(project_state: ProjectState, escalation_id: str) -> None:
    """Tell an escalation's packet and that packet's ancestors whether a person is being waited for."""
    escalation = project_state.escalation(escalation_id)
    if escalation is None or escalation.packet_id is None:
        return
    top = None
    for top in project_state.lineage(project_state.packet(escalation.packet_id)):
        project_state.changing(top)
        top.waits[escalation_id] = escalation.wait()
        if top.has_claims:
            project_state.state(top)
    if top and top.parent_id and project_state.packet(top.parent_id) is None:
        waiting = project_state.changed_run(top.run_id).stranded.setdefault(top.parent_id, [])
        if escalation_id not in waiting:
            waiting.append(escalation_id)


def move(project_state: ProjectState, packet: Packet, run_id: str) -> None:
    """Take a packet that was filed under its task, and all its events, to the run that it turned out to be in."""
    old, new = project_state.changed_run(packet.run_id), project_state.changed_run(run_id)
    state = project_state.state(packet)
    for event in project_state.events_of(packet.id):
        old.events -= 1
        old.messages -= event.type == "message.posted"
        count(new, event)
    project_state.refile(packet.id, run_id)
    new.needs_lineage |= old.needs_lineage
    new.has_repairs |= old.has_repairs
    for run, sign in ((old, -1), (new, +1)):
        run.packets += sign
        run.tally(state, sign)
    packet.run_id = run_id
    project_state.changing(packet)
    for escalation in filter(None, map(project_state.escalation, packet.waits)):
        if escalation.packet_id == packet.id:
            escalation.run_id, project_state.changes.escalations[escalation.id] = run_id, escalation
            old.waiting -= escalation.state == "open"
            new.waiting += escalation.state == "open"


def replay(project_state: ProjectState, events: list[Event]) -> None:
    """Apply events that are already in the log, in its order."""
    for event in events:
        project_state.last_seq = event.seq
        project_state.append(event)
        apply(project_state, event)
    project_state.settle()
