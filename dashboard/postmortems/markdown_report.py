"""A post-mortem as Markdown, for a ticket."""

from collections.abc import Iterator

from dashboard.display.markdown import as_block, as_code, as_quote, as_text
from dashboard.postmortems.contributions import Contributions
from dashboard.postmortems.draft import Draft, Value
from handoffs.models import Project
from handoffs.protocol.timestamps import to_datetime
from rooms.scene import Handoff


def as_markdown(project: Project, draft: Draft, written: Contributions) -> str:
    return (
        "\n\n".join([*_summary(project, draft), *_team(written), *_from_log(draft), *_comments(draft, written)]) + "\n"
    )


def _summary(project: Project, draft: Draft) -> Iterator[str]:
    run, first = draft.run, draft.first_break
    yield f"# Post-mortem: {as_text(run.title)}"
    began = to_datetime(run.updated if run.started_at is None else run.started_at)
    yield f"Run {as_code(run.id)} in {as_text(project.name)}, begun {began:%Y-%m-%d %H:%M} UTC."
    if draft.usage:
        yield f"Usage: {as_text(draft.usage)}."
    yield "## First break"
    if first is None or draft.broken is None:
        yield "None: nothing in this run is broken and unhandled."
        return
    yield f"{as_text(f'{first.agent} {first.deed}')}: {as_text(first.finding.message)}"
    if draft.missing_key:
        yield f"The payload from {as_text(draft.broken.source)} has no {as_code(draft.missing_key)}."
    yield f"- Handoff: {_handoff(draft.broken)}\n- At fault: {as_text(draft.blame)}"


def _team(written: Contributions) -> Iterator[str]:
    for title, revision in (("Cause", written.cause), ("Notes", written.notes)):
        if revision and revision.text:
            yield from (f"## {title}", as_quote(revision.text))
    if written.actions:
        yield "## Actions"
        yield "\n".join(
            f"- [{'x' if each.done else ' '}] {as_text(each.text)} ({as_text(each.owner) or 'no owner'})"
            for each in written.actions
        )


def _from_log(draft: Draft) -> Iterator[str]:
    if draft.broken:
        target = as_text(draft.broken.target)
        yield from (f"## What {target} was given", *_values(draft.given, "The handoff says nothing more."))
        yield from (f"## What {target} returned", *_values(draft.returned, "No result."))
        yield "## The path downstream"
        yield (
            "\n".join(
                f"1. {_handoff(each)}: {how} the work of {as_text(cause.target)}" for each, cause, how in draft.path
            )
            or "Nothing built on it."
        )
    yield "## Human decisions"
    for each in draft.decisions:
        answer = as_text(f"{each.by} {each.outcome}" + (f": {each.note}" if each.note else "."))
        yield from (f"- {as_text(each.asked)} — {answer}", *_values(each.edit, None))
    if not draft.decisions:
        yield "Nobody was asked, and nobody gave a verdict."
    yield "## What was lost"
    yield "\n".join(f"- {label}: {value}" for label, value in draft.losses)
    yield "## Findings"
    yield (
        "\n".join(
            f"- {_handoff(handoff)}{', recovered' if handoff.handled else ''}"
            + "".join(f"\n  - {each.severity} `{each.code}`: {as_text(each.message)}" for each in found)
            for handoff, found in draft.findings
        )
        or "None."
    )


def _comments(draft: Draft, written: Contributions) -> Iterator[str]:
    if written.comments:
        yield "## Comments"
    for each in written.comments:
        about = draft.handoffs.get(each.packet_id)
        yield f"{as_text(each.written_by)}, on {_handoff(about) if about else 'the run'}:"
        yield as_quote(each.text)


def _values(values: list[Value], otherwise: str | None) -> Iterator[str]:
    for each in values:
        text = each.preview.text
        yield f"**{each.label}:** {as_text(text)}" if each.is_prose else f"**{each.label}:**\n\n{as_block(text)}"
    if otherwise and not values:
        yield otherwise


def _handoff(handoff: Handoff) -> str:
    objective = f", “{as_text(handoff.objective)}”" if handoff.objective else ""
    return f"{as_text(handoff.source)} → {as_text(handoff.target)}{objective} ({as_code(handoff.id)})"
