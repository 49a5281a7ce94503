"""A message as text for people. What agents wrote stays out of the title, which e-mail and others make a header."""

import re

from handoffs.notifications.models import Trigger
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief

_MOST_LINES = 5
# Every chat service builds its mentions, links and markup from these.
_LOOKALIKES = str.maketrans("@<>[]`\\*_~|$", "＠‹›［］ˋ＼∗ˍ∼∣＄")
_EMOJI_OR_LINK = re.compile(r":(?=[\w+-]+:|//)")
_ENTITY = re.compile(r"&(?=#?\w+;)")


def inert(text: str | None, length: int = 200) -> str:
    """One line that cannot mention anyone, open markup or pass for one of Transom's links."""
    printable = "".join(each if each.isprintable() else " " for each in brief(text or "unknown", length))
    return _EMOJI_OR_LINK.sub("꞉", _ENTITY.sub("＆", " ".join(printable.split()))).translate(_LOOKALIKES)


def summary(message: Json) -> str:
    counts = message["data"].get("counts")
    if not counts:
        return "Test"
    parts = [Trigger(kind).label + (f" ({count:,})" if count > 1 else "") for kind, count in counts.items()]
    return ", ".join(parts).capitalize()


def title(message: Json) -> str:
    return f"{summary(message)} in {inert(message['data']['project'], 60)}"


def text(message: Json) -> str:
    data = message["data"]
    if "items" not in data:
        return f"This is a test from Transom. Notifications for this rule will arrive here.\n{data['url']}"
    lines = [f"Run: {inert(data['runName'], 100)}"] if "runName" in data else []
    lines += map(_line, data["items"][:_MOST_LINES])
    if (more := sum(data["counts"].values()) - _MOST_LINES) > 0:
        lines.append(f"And {more:,} more.")
    return "\n".join([*lines, data["url"]])


def _line(item: Json) -> str:
    label = Trigger(item["type"]).label
    if "problemId" in item:
        route = f"{inert(item['source'], 60)} to {inert(item['target'], 60)}"
        since = f", first in release {inert(item['firstRelease'], 60)}" if item["firstRelease"] else ""
        return f"{label}: {route}. {inert(item['title'])}. Handoffs so far: {item['count']:,}{since}."
    if "question" not in item:
        return f"{label}: {inert(item['source'], 60)} to {inert(item['target'], 60)}. {inert(item['message'])}"
    expiry = item["expiresAt"] and timestamps.to_datetime(timestamps.parse(item["expiresAt"]))
    until = f" It expires at {expiry:%H:%M} UTC on {expiry:%Y-%m-%d}." if expiry else ""
    question = f" “{inert(item['question'])}”" if item["question"] else " for a decision."
    return f"{label}: {inert(item['askedBy'] or 'an agent', 60)} asks{question}{until}"
