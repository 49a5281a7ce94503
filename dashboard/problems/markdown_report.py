"""A problem as Markdown, for a ticket or a coding agent."""

from collections.abc import Iterator

from dashboard.display.markdown import as_block, as_code, as_quote, as_text
from dashboard.links import link, public_url
from dashboard.problems.evidence import Evidence, Example
from handoffs.protocol.timestamps import format_duration, to_datetime


def as_markdown(evidence: Evidence) -> str:
    return "\n\n".join(_blocks(evidence)) + "\n"


def _blocks(evidence: Evidence) -> Iterator[str]:
    problem, project = evidence.problem, evidence.project.name

    def address(page: str, key: str) -> str:
        return f"<{public_url()}{link(page, project, key)}>"

    yield f"# {as_text(problem.title)}"
    yield as_text(problem.message)
    facts = {
        "Route": f"{as_code(problem.source)} → {as_code(problem.target)}",
        "Finding": as_code(problem.code),
        "Field": problem.path and as_code(problem.path),
        "State": problem.state + (", and it has returned" if problem.returned else ""),
        "Handoffs": f"{problem.count:,}",
        "First seen": _moment(problem.first_seen),
        "First release": problem.first_release and as_code(problem.first_release),
        "Last seen": _moment(problem.last_seen),
        "In Transom": address("problem", problem.problem_id),
    }
    yield "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)
    if evidence.names_releases:
        yield "## By release"
        yield "\n".join(
            f"- {each.count:,} of {each.handoffs:,} in {as_code(each.release) if each.release else 'no named release'}"
            for each in evidence.releases
        )
    if evidence.broken:
        yield from _example("A handoff with the problem", evidence.broken)
    if evidence.consequence:
        yield f"Further down: {as_text(evidence.consequence[1].message)}"
    if evidence.good:
        yield from _example("A good handoff on the same route", evidence.good)
    yield "## Latest runs"
    yield "\n".join(f"- {as_text(row.run.title)}: {address('run', row.run_id)}" for _, row in evidence.latest)
    for runbook in evidence.runbooks:
        yield from (f"## Runbook of {as_text(runbook.name)}", as_quote(runbook.text))
    if evidence.post_mortems:
        yield "## Post-mortems"
        yield "\n".join(f"- {address('post-mortem', each.run_id)}" for each in evidence.post_mortems)


def _example(title: str, example: Example) -> Iterator[str]:
    release = f" in {as_code(example.run.run.release)}" if example.run.run.release else ""
    took = "" if example.took is None else f" Its work took {format_duration(example.took)}."
    yield from (f"## {title}", f"{as_code(example.packet.id)}{release}, {_moment(example.packet.created_at)}.{took}")
    if example.findings:
        yield "\n".join(f"- {as_code(each.code)}: {as_text(each.message)}" for each in example.findings)
    for label, value in (("Payload", example.payload), ("Output", example.output)):
        if value:
            yield from (f"**{label}:**", as_block(value.text))


def _moment(at: int) -> str:
    return f"{to_datetime(at):%Y-%m-%d %H:%M} UTC"
