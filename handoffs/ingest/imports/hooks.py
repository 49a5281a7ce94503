"""Claude Code's hooks, as they come."""

from typing import Any

from handoffs import clock
from handoffs.formats import claude_code
from handoffs.formats.records import Inferred
from handoffs.ingest import submit
from handoffs.ingest.inferred_events import take_records
from handoffs.ingest.refusal_log import note_refusals
from handoffs.protocol.events import Sender, check_limits
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write


def take_hook(project_id: int, hook: Any, sender: Sender, run_id: str | None, expires_ms: int) -> str | None:
    """Returns the id of the escalation that it raised, if it asks for permission. Raises Refused."""
    run, limits = claude_code.run_of_hook(hook, run_id), submit.limits()
    check_limits(hook, limits)
    if sender.agent:
        raise Refused("wrong_agent", f"This token speaks only as {sender.agent}, and hooks speak for a whole session")

    def work(project_state: StoredProjectState) -> str | None:
        now = clock.now()
        record = claude_code.read_hook(project_state.redaction.of_record(hook), run, now, expires_ms)
        (outcome,) = take_records(
            project_state,
            [record],
            lambda fresh, record_store: _without_late_withdrawals(
                project_state, claude_code.infer({record.group or "": run}, now, fresh, record_store)
            ),
            sender,
            now,
            limits,
            None,
        )
        # A hook that fires twice for one tool call differs only in when it came.
        if isinstance(outcome, Refused) and outcome.code != "event_id_conflict":
            note_refusals(project_id, [{"index": 0, "code": outcome.code, "message": outcome.message}], [], sender, now)
            raise outcome
        return claude_code.escalation_id(record) if record.body["hook_event_name"] == "PermissionRequest" else None

    return write(project_id, work, [])


def _without_late_withdrawals(project_state: StoredProjectState, inferred: Inferred) -> Inferred:
    """The adapter does not know which requests were settled in the inbox."""

    def is_late(event: Json) -> bool:
        if event["event"] != "escalation.withdrawn":
            return False
        escalation = project_state.escalation(event["details"]["escalationId"])
        return escalation is None or escalation.state != "open"

    return {basis: events for basis, events in inferred.items() if not any(map(is_late, events))}


def withdraw(project_id: int, escalation_id: str, sender: Sender) -> None:
    """Take back a request for permission, unless it was settled in the meantime."""

    def work(project_state: StoredProjectState) -> None:
        if (escalation := project_state.escalation(escalation_id)) and escalation.state == "open":
            withdrawal = {"event": "escalation.withdrawn", "details": {"escalationId": escalation_id}}
            where = {"runId": escalation.run_id, "packetId": escalation.packet_id, "actor": escalation.asker}
            submit.take(project_state, submit.read_items([withdrawal | where]), sender, clock.now())

    write(project_id, work)
