"""HTTP hooks."""

import uuid
from collections.abc import Iterator
from typing import Any

from handoffs.formats.claude_code import entries
from handoffs.formats.claude_code.entries import (
    FORMAT,
    SEND,
    SPAWNS,
    Asked,
    Called,
    Entry,
    Interrupted,
    Said,
    Started,
    group_of,
    link_of,
    prose,
)
from handoffs.formats.lenient_json import fields, name, names
from handoffs.formats.records import Record
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused

_REPLY = "TransomReply"


def run_of_hook(hook: Any, run: str | None) -> str:
    if not isinstance(hook, dict):
        raise Refused("invalid_event", "A hook's body must be a JSON object")
    ids = names(hook, "A hook", ("hook_event_name", *([] if run else ["session_id"])), ())
    return run or str(ids["session_id"])


def read_hook(hook: Json, run: str, now: int, expires_ms: int) -> Record:
    """A hook has no time of its own, and only those about a tool call have an id."""
    group, kind = group_of(run), name(hook["hook_event_name"])
    call = name(hook.get("tool_use_id")) if kind in ("PreToolUse", "PostToolUse", "PostToolUseFailure") else None
    body = hook | {"hook_event_name": kind, "timestamp": timestamps.iso(now)}
    if kind == "PermissionRequest":
        body["expiresInMs"] = expires_ms
    agent = name(hook.get("agent_id"))
    key = f"{group}:{kind}:{call}" if call else f"{group}:{uuid.uuid4().hex}"
    return Record(FORMAT, key, body, agent and link_of(group, agent), group)


def reply_as_hook(hook: Json, request: str, reply: Json) -> Json | None:
    """What to record of a reply that denies or changes the call, since no hook will tell of that."""
    decision = fields(fields(reply.get("hookSpecificOutput")).get("decision"))
    if not decision or decision == {"behavior": "allow"}:
        return None
    return {
        "session_id": hook.get("session_id"),
        "hook_event_name": _REPLY,
        "escalationId": request,
        "decision": decision,
    }


def is_hook(record: Record) -> bool:
    return "hook_event_name" in record.body and "type" not in record.body


def escalation_id(record: Record) -> str:
    return f"permission-{record.key.rpartition(':')[2]}"


def happened(hook: Json) -> Iterator[Entry]:
    kind, tool, asked = hook["hook_event_name"], name(hook.get("tool_name")), hook.get("tool_input")
    call = name(hook.get("tool_use_id"))
    if kind == "UserPromptSubmit":
        yield from entries.addressed(prose(hook.get("prompt")))
        yield Started()
    elif kind == "PreToolUse" and call and tool:
        yield Called(call, tool, fields(asked))
    elif kind in ("PostToolUse", "PostToolUseFailure") and call:
        if tool in (*SPAWNS, SEND) and asked:
            # It repeats the call, which makes up for a PreToolUse that was not sent.
            yield Called(call, tool or "", fields(asked))
        response, failed = hook.get("tool_response"), kind == "PostToolUseFailure"
        said = hook.get("error") if failed else response
        failure = "cancelled" if hook.get("is_interrupt") is True else "failed"
        yield entries.returned(call, tool, response, said, failure if failed else None)
    elif kind == "PermissionDenied" and call:
        yield entries.returned(call, tool, None, hook.get("reason"), "denied")
    elif kind == _REPLY and (request := name(hook.get("escalationId"))):
        decision = fields(hook.get("decision"))
        denial = prose(decision.get("message")) if decision.get("behavior") == "deny" else None
        yield entries.Replied(request, denial, fields(decision.get("updatedInput")))
    elif kind == "PermissionRequest":
        yield Asked(tool or "a tool", asked, hook["expiresInMs"])
    elif kind in ("Stop", "SubagentStop", "StopFailure"):
        said = prose(hook.get("last_assistant_message")) or prose(hook.get("error"))
        yield Said(said, "failed" if kind == "StopFailure" else "completed")
    elif kind == "SubagentStart":
        yield Started()
    elif kind == "TeammateIdle" and (teammate := name(hook.get("teammate_name"))):
        yield entries.Heard(teammate)
    elif kind == "SessionEnd":
        yield Interrupted(session_ended=True)
