"""The lines of a transcript."""

from collections.abc import Iterator
from typing import Any

from handoffs.formats.claude_code import entries
from handoffs.formats.claude_code.entries import FORMAT, Called, Entry, Said, Started, group_of, link_of, prose
from handoffs.formats.lenient_json import fields, name, objects
from handoffs.formats.records import Record
from handoffs.protocol.json_values import Json, fingerprint
from handoffs.protocol.refusals import Refused

_OPEN_SIDECHAINS = 1000


def recognises(item: Json) -> bool:
    if not isinstance(item.get("type"), str) or "event" in item or "packetId" in item:
        return False
    is_message = item["type"] in ("user", "assistant") and isinstance(item.get("message"), dict)
    return is_message or "parentUuid" in item or "leafUuid" in item or ("sessionId" in item and "content" not in item)


class Transcript:
    """Turns a file's lines into records. A session is a run, unless `run` names one for them all."""

    def __init__(self, identity: str, file_run: str, run: str | None) -> None:
        self._identity, self._fixed, self._run = identity, run, run or file_run
        self._sidechains: dict[str | None, str] = {}
        self.runs: dict[str, str] = {}
        """By group."""

    def read(self, line: Any, position: int) -> Record:
        if not isinstance(line, dict) or not isinstance(line.get("type"), str):
            raise Refused("invalid_event", "A line of a Claude Code transcript must be an object with a type")
        self._run = self._fixed or name(line.get("sessionId"), line.get("session_id")) or self._run
        group = group_of(self._run)
        self.runs[group] = self._run
        uuid, agent = name(line.get("uuid")), None
        if line.get("isSidechain") is True:
            # Older versions give no agentId: a subagent is then known by the first line of its chain.
            chain = self._sidechains.pop(name(line.get("parentUuid")), None)
            agent = self._sidechains[uuid] = name(line.get("agentId")) or chain or uuid or "unknown"
            if len(self._sidechains) > _OPEN_SIDECHAINS:
                del self._sidechains[next(iter(self._sidechains))]
        key = f"{group}:{uuid or fingerprint([self._identity, position, line])}"
        return Record(FORMAT, key, line, agent and link_of(group, agent), group)


def happened(line: Json) -> Iterator[Entry]:
    message = fields(line.get("message"))
    content = message.get("content")
    if line["type"] == "assistant":
        yield from _spoken(line, message)
    elif line["type"] == "user":
        results = [block for block in objects(content) if block.get("type") == "tool_result"]
        for block in results:
            response = line.get("toolUseResult", line.get("tool_use_result")) if len(results) == 1 else None
            denied = len(results) == 1 and fields(line.get("permissionDecision")).get("decision") == "reject"
            failure = ("denied" if denied else "failed") if block.get("is_error") is True else None
            yield entries.returned(block.get("tool_use_id"), None, response, block.get("content"), failure)
        typed = not (results or line.get("isMeta") or line.get("isCompactSummary"))
        for each in entries.addressed(_without_reminders(content)):
            if typed or not isinstance(each, entries.Prompted):
                yield each
    elif line["type"] == "attachment":
        yield from entries.notifications(prose(fields(line.get("attachment")).get("prompt")))
    elif line["type"] == "queue-operation" and line.get("operation") == "enqueue":
        yield from entries.notifications(prose(line.get("content")), queued=True)


def title(line: Json) -> str | None:
    return name(line.get("customTitle")) if line.get("type") == "custom-title" else None


def _spoken(line: Json, message: Json) -> Iterator[Entry]:
    said, blocks = prose(message.get("content")), objects(message.get("content"))
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    if not said.strip():
        yield Started()
    elif line.get("isApiErrorMessage") is True:
        yield Said(said, "failed")
    else:
        yield Said(said, None if calls or message.get("stop_reason") == "tool_use" else "completed")
    for block in calls:
        if (call := name(block.get("id"))) and (tool := name(block.get("name"))):
            yield Called(call, tool, fields(block.get("input")))


def _without_reminders(content: Any) -> str:
    """An editor or Claude Code itself may put blocks of its own before what was typed."""
    if not isinstance(content, list):
        return prose(content)
    added = ("<ide_", "<system-reminder>")
    typed = [block for block in objects(content) if not prose([block]).startswith(added) or _is_notice(block)]
    return prose(typed)


def _is_notice(block: Json) -> bool:
    return "<task-notification>" in prose([block])[:1000]
