"""A post-mortem as Markdown, for a ticket. Agents' text stays text: it cannot format, link or mention anyone."""

import re
from collections.abc import Iterator
from html import unescape

from dashboard.postmortems.contributions import Contributions
from dashboard.postmortems.draft import Draft, Value
from handoffs.models import Project
from handoffs.protocol.timestamps import to_datetime
from rooms.scene import Handoff

_SYNTAX = re.compile(r"[\\`*~|$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|&(?=#?\w+;)")
_TRACKER_SYNTAX = re.compile(r"(?<!\w)@\w|#\d|://|www\.|@\S+\.\w")
_BLOCK_SYNTAX = re.compile(r"^(\d*)([-+=#>\[.)])")


def as_markdown(project: Project, draft: Draft, written: Contributions) -> str:
    return (
        "\n\n".join([*_summary(project, draft), *_team(written), *_from_log(draft), *_comments(draft, written)]) + "\n"
    )


def _summary(project: Project, draft: Draft) -> Iterator[str]:
    run, first = draft.run, draft.first_break
    yield f"# Post-mortem: {_text(run.title)}"
    began = to_datetime(run.updated if run.started_at is None else run.started_at)
    yield f"Run {_code(run.id)} in {_text(project.name)}, begun {began:%Y-%m-%d %H:%M} UTC."
    if draft.usage:
        yield f"Usage: {_text(draft.usage)}."
    yield "## First break"
    if first is None or draft.broken is None:
        yield "None: nothing in this run is broken and unhandled."
        return
    yield f"{_text(f'{first.agent} {first.deed}')}: {_text(first.finding.message)}"
    if draft.missing_key:
        yield f"The payload from {_text(draft.broken.source)} has no {_code(draft.missing_key)}."
    yield f"- Handoff: {_handoff(draft.broken)}\n- At fault: {_text(draft.blame)}"


def _team(written: Contributions) -> Iterator[str]:
    for title, revision in (("Cause", written.cause), ("Notes", written.notes)):
        if revision and revision.text:
            yield from (f"## {title}", _quote(revision.text))
    if written.actions:
        yield "## Actions"
        yield "\n".join(
            f"- [{'x' if each.done else ' '}] {_text(each.text)} ({_text(each.owner) or 'no owner'})"
            for each in written.actions
        )


def _from_log(draft: Draft) -> Iterator[str]:
    if draft.broken:
        target = _text(draft.broken.target)
        yield from (f"## What {target} was given", *_values(draft.given, "The packet says nothing more."))
        yield from (f"## What {target} returned", *_values(draft.returned, "No result."))
        yield "## The path downstream"
        yield (
            "\n".join(
                f"1. {_handoff(each)}: {how} the work of {_text(cause.target)}" for each, cause, how in draft.path
            )
            or "Nothing built on it."
        )
    yield "## Human decisions"
    for each in draft.decisions:
        answer = _text(f"{each.by} {each.outcome}" + (f": {each.note}" if each.note else "."))
        yield from (f"- {_text(each.asked)} — {answer}", *_values(each.edit, None))
    if not draft.decisions:
        yield "Nobody was asked, and nobody gave a verdict."
    yield "## What was lost"
    yield "\n".join(f"- {label}: {value}" for label, value in draft.losses)
    yield "## Findings"
    yield (
        "\n".join(
            f"- {_handoff(handoff)}{', recovered' if handoff.handled else ''}"
            + "".join(f"\n  - {each.severity} `{each.code}`: {_text(each.message)}" for each in found)
            for handoff, found in draft.findings
        )
        or "None."
    )


def _comments(draft: Draft, written: Contributions) -> Iterator[str]:
    if written.comments:
        yield "## Comments"
    for each in written.comments:
        about = draft.handoffs.get(each.packet_id)
        yield f"{_text(each.written_by)}, on {_handoff(about) if about else 'the run'}:"
        yield _quote(each.text)


def _values(values: list[Value], otherwise: str | None) -> Iterator[str]:
    for each in values:
        text = unescape(re.sub("</?mark>", "", each.preview.html))
        fence = _ticks(text, 3)
        yield f"**{each.label}:** {_text(text)}" if each.is_prose else f"**{each.label}:**\n\n{fence}\n{text}\n{fence}"
    if otherwise and not values:
        yield otherwise


def _handoff(handoff: Handoff) -> str:
    objective = f", “{_text(handoff.objective)}”" if handoff.objective else ""
    return f"{_text(handoff.source)} → {_text(handoff.target)}{objective} ({_code(handoff.id)})"


def _text(text: str) -> str:
    """One line, with only what would be read as syntax escaped, so that the source stays readable."""
    words = (
        _code(word) if _TRACKER_SYNTAX.search(word) else _SYNTAX.sub(r"\\\g<0>", word).replace("<", "&lt;")
        for word in text.split()
    )
    return _BLOCK_SYNTAX.sub(r"\1\\\2", " ".join(words))


def _code(text: str) -> str:
    text, ticks = " ".join(text.split()), _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max(fewest, max(map(len, re.findall("`+", text)), default=0) + 1)


def _quote(markdown: str) -> str:
    """People's Markdown is kept as it is. The quote keeps an unclosed code block from swallowing the rest."""
    return "\n".join(f"> {line}" for line in markdown.splitlines())
