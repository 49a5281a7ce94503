"""Which format a file is in. Much JSON has an `event`, or a `name` and a `content`, so these alone prove nothing."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from handoffs.formats import ahp, chat, claude_code, mailman, orca, otlp
from handoffs.formats.files import saved_traces
from handoffs.formats.files.json_stream import CONVERSATIONS, ITEM_LISTS, Entry
from handoffs.formats.otlp.spans import mapping
from handoffs.protocol import event_schemas
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.refusals import Refused

KNOWN = (
    "Transom's events and exports, AHP packets, Mailman's packets, trace and traces.db, Orca's packets, "
    "traces (OTLP, the console exporter's, Jaeger's, Zipkin's, Tempo's, Langfuse's and Phoenix's), "
    "chat transcripts and Claude Code transcripts"
)
EVENTS = "events"
SUBAGENT_NOTE = "claude-code-meta"
"""The `.meta.json` beside a subagent's transcript. The session's own file says all that it does."""

_LOOKED_AT = 1000
_MIX_WITH_EVENTS = ("export", "ahp", mailman.FORMAT, orca.FORMAT)
_ROLES = {"user", "human", "assistant", "ai", "model", "system", "developer", "tool", "function"}
_AUTOGEN_TYPE = re.compile(r"[A-Z]\w+(Message|Event)")
_AGENT_NAME = re.compile(
    r"(?!user.agent).* agent|(?!user.agent)[\w-]*(agent|assistant|[_-]bot|proxy|orchestrator|supervisor|coordinator"
    r"|manager|router|triage|planner|researcher|analyst|writer|editor|coder|engineer|executor|worker|solver|tester"
    r"|reviewer|critic|verifier|summari[sz]er|expert)[_-]?\d*"
)
_OF_A_PAGE = ("url", "href", "link", "slug", "path", "title", "email", "rating")
_CLAUDE_CODE_LINES = (
    *("user", "assistant", "summary", "queue-operation", "file-history-snapshot", "permission-mode", "mode"),
    *("last-prompt", "custom-title", "ai-title", "agent-name", "agent-setting"),
)
_IDS = ("runId", "run_id", "packetId", "packet_id")


def kind_of(entries: Iterable[Entry], name: str) -> tuple[str, Any]:
    """The format, and the first entry that is in it. Raises Refused."""
    firsts: dict[str, Any] = {}
    speakers: list[str] = []
    problem, looked_at = "it is empty", 0
    for entry in entries:
        kind = _kind(entry)
        if kind is None:
            problem = problem if looked_at or firsts else _why_not(entry)
        elif kind in _MIX_WITH_EVENTS and EVENTS in firsts:
            return EVENTS, firsts[EVENTS]
        elif _proves(kind, entry, speakers):
            return kind, firsts.get(kind, entry.value)
        elif kind not in firsts:
            firsts[kind], problem = entry.value, _doubt(kind, entry)
        # A real log may start with any number of events that Transom does not know.
        looked_at += kind != EVENTS
        if looked_at == _LOOKED_AT:
            break
    if SUBAGENT_NOTE in firsts and looked_at == 1:
        return SUBAGENT_NOTE, None
    raise Refused("unknown_format", f"{brief(name, 200)} is in no known format: {problem}. Transom reads {KNOWN}.")


def _kind(entry: Entry) -> str | None:
    item, holder = entry.value, entry.within[0][0] if entry.within else None
    if isinstance(item, otlp.Decoded):
        return otlp.FORMAT if item.records or item.rejected else None
    if holder not in ITEM_LISTS and (found := saved_traces.format_of(entry.whole())):
        return found
    if not isinstance(item, dict):
        return None
    if "transomExport" in item and "event" not in item:
        return "export"
    if mailman.recognises(item) and "packetId" in item:
        return mailman.FORMAT
    if orca.recognises(item) and "id" in item:
        return orca.FORMAT
    if ahp.recognises(item):
        return "ahp"
    if isinstance(item.get("event"), str) and holder not in CONVERSATIONS:
        return EVENTS
    if chat.recognises(item):
        return chat.FORMAT
    if claude_code.recognises(item):
        return claude_code.FORMAT
    return SUBAGENT_NOTE if isinstance(item.get("agentType"), str) and "type" not in item else None


def _proves(kind: str, entry: Entry, speakers: list[str]) -> bool:
    item = entry.value
    if kind == EVENTS:
        return item["event"].strip().lower() in event_schemas.DETAILS or any(map(item.get, _IDS))
    if kind == claude_code.FORMAT:
        return "parentUuid" in item or "leafUuid" in item or item["type"] in _CLAUDE_CODE_LINES
    if kind == chat.FORMAT:
        return bool(entry.conversation) or _is_talk(item, speakers)
    return kind != SUBAGENT_NOTE


def _is_talk(item: Json, speakers: list[str]) -> bool:
    """`speakers` are those of the messages before it, and it adds its own."""
    role, speaker = (str(item.get(key) or "").lower() for key in ("role", "name" if item.get("name") else "source"))
    if role in _ROLES or (role and not speaker) or speaker in ("user", "human", "assistant") or "(->" in speaker:
        return True
    if item.get("sender") or item.get("tool_calls") or _AUTOGEN_TYPE.fullmatch(str(item.get("type"))):
        return True
    before = speakers[-1] if speakers else speaker
    answers = before != speaker and (speaker in speakers or _is_agent(speaker) or _is_agent(before))
    speakers.append(speaker)
    return answers and item.keys().isdisjoint(_OF_A_PAGE)


def _is_agent(speaker: str) -> bool:
    return _AGENT_NAME.fullmatch(speaker[:200]) is not None


def _doubt(kind: str, entry: Entry) -> str:
    first = entry.value
    if kind == SUBAGENT_NOTE:
        return _why_not(entry)
    if kind == EVENTS:
        return (
            f"none of its events, such as {brief(first['event'], 60)}, is one of Transom's or names a run or a packet"
        )
    if kind == claude_code.FORMAT:
        return "its lines have a type and a session, but none is a message"
    return (
        "its items have a name and a text, but nothing shows a conversation, such as a role or a speaker who answers. "
        'If it is one, save it as {"messages": [...]}'
    )


def _why_not(entry: Entry) -> str:
    where, item = f"line {entry.line}" if entry.line else "its start", entry.value
    if isinstance(item, Refused):
        return f"{where} cannot be read ({item.message.removesuffix('.')})"
    listed = next(saved_traces.find(item, {}), None)
    if listed and {"htmlPath", "bookmarked"} & (listed.around.keys() | mapping(listed.item).keys()):
        return "it lists Langfuse's traces without their observations, so export those or download each trace"
    if isinstance(item, dict) and item:
        return f"{where} is an object with {brief(', '.join(islice(item, 8)), 200)}"
    return f"{where} holds no record"
