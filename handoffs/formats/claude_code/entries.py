"""What can happen in a session, whether a transcript or a hook tells of it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from handoffs.formats.lenient_json import LONGEST_TEXT, fields, name, objects, text
from handoffs.protocol.json_values import Json, brief, fingerprint

FORMAT = "claude-code"
LEAD, USER = "lead", "user"
SPAWNS = ("Agent", "Task")
SEND = "SendMessage"

_STATUSES = {"failed": "failed", "error": "failed", **dict.fromkeys(("killed", "stopped", "cancelled"), "cancelled")}
_NOT_TYPED = ("<command-name>", "<local-command", "<bash-", "<system-reminder>", "Caveat: ")
_DENIED = re.compile(r"(Agent type|Permission (to use|for this)) [^\n]{0,500}(has been|was) denied")
_GISTS = ("command", "file_path", "url", "pattern", "query", "description")
_AGENT_ID = re.compile(r"^agent_?[iI]d: (\S{1,200})", re.MULTILINE)
_TEAMMATE = re.compile(r'<teammate-message\s+teammate_id="([^"<>]{1,200})"[^<>]{0,2000}>')


class Prompted(NamedTuple):
    text: str


class Said(NamedTuple):
    text: str
    ending: str | None
    """The status that the speaker's work ends with, if this is its last word."""


class Called(NamedTuple):
    id: str
    tool: str
    input: Json


class Returned(NamedTuple):
    id: str
    tool: str | None
    response: Json
    text: str
    failure: str | None
    """`failed`, `denied` if it was not allowed to run, or `cancelled` if a person stopped it."""

    @property
    def agent_id(self) -> str | None:
        named = _AGENT_ID.search(self.text[-2000:])
        return name(self.response.get("agentId"), self.response.get("agent_id"), named and named[1])

    @property
    def summary(self) -> str | None:
        """A hook has only the tool's own response, and not the text that the model is given."""
        if self.text or not self.response:
            return text(self.text, 500)
        if "stdout" in self.response:
            return text("\n".join(filter(None, (prose(self.response.get(e)) for e in ("stdout", "stderr")))), 500)
        return text(prose(fields(self.response.get("file")).get("content")) or self.response, 500)


class Notified(NamedTuple):
    """Background work ended, which may have been an agent's."""

    task: str | None
    call: str | None
    status: str
    text: str
    queued: bool = False
    """It is only in the queue, and will be seen again when it is delivered."""


class Heard(NamedTuple):
    """A teammate's message reached the agent whose record this is."""

    teammate: str


class Started(NamedTuple):
    """The agent is at work, and there is no more to tell."""


class Asked(NamedTuple):
    tool: str
    input: Any
    expires_ms: int


class Replied(NamedTuple):
    """Transom denied a request for permission, or allowed it with this input."""

    request: str
    denial: str | None
    input: Json


class Interrupted(NamedTuple):
    session_ended: bool = False


Entry = Prompted | Said | Called | Returned | Notified | Heard | Started | Asked | Replied | Interrupted


def group_of(run: str) -> str:
    return f"{FORMAT}-{fingerprint(run)[:16]}"


def link_of(group: str, agent_id: str) -> str:
    return f"{group}/agent/{agent_id}"


def status_of(word: Any) -> str:
    return _STATUSES.get(str(word).lower(), "completed")


def prose(content: Any) -> str:
    """The text of a message or of a result, which is a string or a list of blocks."""
    texts = [content] if isinstance(content, str) else [block.get("text") for block in objects(content)]
    return brief("\n".join(each for each in texts if isinstance(each, str)), LONGEST_TEXT)


def gist(given: Json) -> str | None:
    return next((given[key] for key in _GISTS if isinstance(given.get(key), str)), None)


def returned(call: Any, tool: Any, response: Any, content: Any, failure: str | None) -> Returned:
    said = prose(fields(response).get("content")) or prose(content)
    if failure and said.startswith(("The user doesn't want to", "[Request interrupted")):
        failure = "cancelled"
    elif failure and _DENIED.match(said):
        failure = "denied"
    return Returned(name(call) or "", name(tool), fields(response), said, failure)


def collected(tool: str | None, result: Returned) -> Iterator[Notified]:
    """The end of background work that a tool fetched or brought about. No notification need follow."""
    response, head = result.response, result.text.partition("<output>")[0]
    if result.failure:
        return
    if tool == "TaskStop":
        yield Notified(name(response.get("task_id")), None, "cancelled", prose(response.get("message")))
    elif tool == "TaskOutput":
        # A subagent's file has only the text.
        tags = {"task_id": _tag(head, "task_id"), "status": _tag(head, "status"), "output": _tag(result.text, "output")}
        task = fields(response.get("task")) or tags
        if (status := str(task.get("status"))) in ("completed", *_STATUSES):
            said = prose(task.get("error")) or prose(task.get("result")) or prose(task.get("output"))
            yield Notified(name(task.get("task_id")), None, status_of(status), said)


def addressed(said: str) -> Iterator[Entry]:
    """What arrives in the user's voice. Much of it was never typed by a person."""
    start = said.lstrip()
    if start.startswith("[Request interrupted"):
        yield Interrupted()
    elif "<task-notification>" in start[:1000] and start.startswith(("<", "[")):
        yield from notifications(said)
    elif teammates := _TEAMMATE.findall(said):
        yield from (Heard(teammate) for teammate in dict.fromkeys(teammates))
        yield Started()
    elif start.startswith("<command-message>"):
        yield Prompted(" ".join(filter(None, (_tag(said, "command-name"), _tag(said, "command-args")))) or start)
    elif start and not start.startswith(_NOT_TYPED):
        yield Prompted(said)


def notifications(said: str, queued: bool = False) -> Iterator[Notified]:
    for notice in said.split("<task-notification>")[1:]:
        head, status = notice.partition("<result>")[0], _tag(notice, "status")
        result = _tag(notice, "result") or _tag(notice, "summary") or ""
        if status not in ("running", "pending"):
            yield Notified(
                name(_tag(head, "task-id")), name(_tag(head, "tool-use-id")), status_of(status), result, queued
            )


def _tag(said: str, tag: str) -> str | None:
    _, opened, rest = said.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if opened else None
