"""Findings that follow from one packet alone. Those that need the rest of its run are in `run_findings`."""

from collections.abc import Callable, Iterable, Iterator

from handoffs.protocol.deadlines import slow_after, work_time
from handoffs.protocol.packet_state import PacketEvaluation
from handoffs.protocol.packets import FINAL, Finding, Loop, Packet, Severity, Side, Terms
from handoffs.protocol.timestamps import MILLISECOND, format_duration
from handoffs.protocol.usage import Usage, with_result

KINDS: dict[str, tuple[Severity, Side]] = {
    "contract_breach": ("error", "handoff"),
    "checksum_mismatch": ("error", "handoff"),
    "authority_escalation": ("error", "handoff"),
    "duplicate_work": ("error", "handoff"),
    "split_ownership": ("error", "handoff"),
    "rejected": ("error", "handoff"),
    "unacknowledged": ("error", "handoff"),
    "unusual_payload": ("warning", "handoff"),
    "scope_violation": ("error", "task"),
    "illegal_transition": ("error", "task"),
    "failed": ("error", "task"),
    "blocked": ("error", "task"),
    "verification_failed": ("error", "task"),
    "contradiction": ("error", "task"),
    "stalled": ("error", "task"),
    "tainted": ("error", "upstream"),
    "late_ack": ("warning", "handoff"),
    "incomplete_trace": ("warning", "handoff"),
    "stale_reference": ("warning", "handoff"),
    "handoff_loop": ("warning", "handoff"),
    "context_diluted": ("warning", "handoff"),
    "underspecified": ("warning", "handoff"),
    "unusually_slow": ("warning", "task"),
    "acted_before_ack": ("warning", "task"),
    "budget_exceeded": ("warning", "task"),
}
"""Every finding's severity and side, the most telling first."""

_RANK = {code: rank for rank, code in enumerate(KINDS)}
Rule = Callable[[PacketEvaluation], Iterator[str]]
_RULES: list[Rule] = []


def rule(function: Rule) -> Rule:
    """Register a rule. Its name is its code, and it yields one message for each thing that is wrong."""
    _RULES.append(function)
    return function


def finding(code: str, message: str, path: str | None = None) -> Finding:
    return Finding(code, *KINDS[code], message if message.endswith((".", "?", "!", "…")) else f"{message}.", path)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda each: (each.severity != "error", _RANK[each.code]))


def listed(names: Iterable[str], most: int = 8) -> str:
    shown = sorted(names)
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "") or "none"


def find(evaluation: PacketEvaluation) -> list[Finding]:
    packet, verdict = evaluation.packet, evaluation.state.verdict
    found = [finding(each.code, each.message) for each in packet.lost_to]
    if evaluation.terms and evaluation.terms.ruling.violations:
        approved = packet.release is not None and packet.release.state == "approved"
        severity: Severity = "warning" if approved else "error"
        found += [
            Finding(each.code, severity, "handoff", each.message, each.path)
            for each in evaluation.terms.ruling.violations
        ]
    if verdict and verdict.verdict in ("FAIL", "INCONCLUSIVE"):
        said = verdict.notes if verdict.is_ours else f"{verdict.by} judged it {verdict.verdict}: {verdict.notes}"
        found.append(finding("verification_failed", said.removesuffix(": "), verdict.path))
    if evaluation.terms and evaluation.terms.loop:
        found.append(_inferred_loop(evaluation.terms, evaluation.terms.loop))
    for each in _RULES:
        for message in each(evaluation):
            found.append(finding(each.__name__, message))
    return ranked(found) if found else found


def _inferred_loop(terms: Terms, loop: Loop) -> Finding:
    """It is an error only if the framework had to stop it."""
    if loop.stopped is None:
        return finding(
            "handoff_loop", f"{terms.source} has now handed {terms.target} this same payload {loop.laps} times"
        )
    why = loop.stopped.partition("\n")[0].partition(". ")[0].removesuffix(".")
    message = f"{' and '.join(loop.members)} went round in a loop, which was stopped after {loop.laps} laps: {why}."
    return Finding("handoff_loop", "error", "handoff", message)


def beyond_parent(child: Terms, parent: Terms) -> Iterator[str]:
    """`authority_escalation` against a parent, which the gate reports if the parent is known by then."""
    if parent.delegable_tools is not None:
        extra = {*(child.tools or ()), *(child.delegable_tools or ())} - set(parent.delegable_tools)
        if extra:
            allowed = listed(parent.delegable_tools)
            yield f"It grants {listed(extra)}, which its parent {child.parent_id} may not delegate (only: {allowed})."


def tools_outside(used: list[str], allowed: list[str], whose: str) -> Iterator[str]:
    if extra := set(used) - set(allowed):
        yield f"It called {listed(extra)}, outside {whose} ({listed(allowed)})"


def contract_breaches(packet: Packet) -> Iterator[tuple[str, str]]:
    """Each contract that it breached, at the gate or after it, and how."""
    terms, ending = packet.terms, packet.state.ending
    if terms:
        for ref in terms.ruling.contracts:
            yield from ((ref, each.message) for each in terms.ruling.violations if each.contract in (None, ref))
        for ref, allowed in terms.contract_tools.items():
            yield from ((ref, f"{each}.") for each in tools_outside(packet.tools_used, allowed, "the contract's tools"))
    if ending and ending.check and ending.check.contract:
        yield ending.check.contract, f"{ending.check.notes}."


@rule
def rejected(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.state.delivery == "rejected":
        yield evaluation.state.rejection


@rule
def unacknowledged(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.state.delivery == "unacknowledged":
        who = evaluation.state.target or "The target"
        if "ack" not in evaluation.packet.overdue:
            yield f"{who} had not acknowledged it when the run finished"
        elif evaluation.terms and evaluation.terms.target != who:
            yield f"Its deadline passed with nobody taking it, and it is now assigned to {who}"
        elif evaluation.terms and evaluation.terms.ruling.ack_timeout_ms:
            yield f"{who} did not acknowledge it within {_format(evaluation.terms.ruling.ack_timeout_ms)}"
        else:
            yield f"{who} never took it up: {evaluation.packet.overdue_reason}".removesuffix(": ")


@rule
def late_ack(evaluation: PacketEvaluation) -> Iterator[str]:
    if (
        evaluation.state.delivery == "acknowledged"
        and "ack" in evaluation.packet.overdue
        and not evaluation.packet.is_traced
    ):
        yield f"{evaluation.state.owner} acknowledged it only after its deadline had passed"


@rule
def incomplete_trace(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.terms is None:
        yield f"There are events for {evaluation.packet.id} but no packet.created, so its sender and terms are unknown"


@rule
def underspecified(evaluation: PacketEvaluation) -> Iterator[str]:
    terms = evaluation.terms
    if terms and not terms.inferred:
        if not terms.objective:
            yield "It has no objective"
        elif terms.ruling.vague:
            yield f'Its objective, "{terms.objective}", does not say what to do'
        if not terms.says_done:
            yield "It does not say what done means: give expectedOutput, acceptanceCriteria or outputSchema"


@rule
def stale_reference(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.terms and evaluation.terms.references:
        for uri, seen in sorted({pair for step in evaluation.packet.steps for pair in step.stale}):
            yield f"{uri} was at version {evaluation.terms.references[uri]} when sent, and at {seen} when read"


@rule
def checksum_mismatch(evaluation: PacketEvaluation) -> Iterator[str]:
    for seen in sorted({step.wrong_checksum for step in evaluation.packet.steps if step.wrong_checksum}):
        yield f"The receiver's checksum ({seen}) is not that of the payload: it changed on the way"


@rule
def split_ownership(evaluation: PacketEvaluation) -> Iterator[str]:
    if len(evaluation.acknowledgements) > 1 and evaluation.state.delivery == "acknowledged":
        owners = {(step.actor, step.value) for step in evaluation.acknowledgements}
        # An acknowledgement with no claimId is not a second worker beside one that gave its own.
        owners -= {(actor, None) for actor, claim in owners if claim}
        if len(owners) > 1:
            names = listed(f"{actor} ({claim})" if claim else str(actor) for actor, claim in owners)
            yield f"More than one receiver acknowledged it: {names}"


@rule
def acted_before_ack(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.hasty and evaluation.terms and evaluation.terms.ack_required:
        deed = f"called {evaluation.hasty.text or 'a tool'}" if evaluation.hasty.kind == "tool" else "returned a result"
        who = evaluation.hasty.actor or evaluation.state.target
        yield f"{who} {deed} without the acknowledgement that the packet requires"


@rule
def budget_exceeded(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.terms and evaluation.terms.budget:
        packet, stated = evaluation.packet, evaluation.state.ending.usage if evaluation.state.ending else {}
        usage = with_result(packet.calls.usage if packet.calls else None, stated) or Usage()
        used = {
            "toolCalls": packet.tool_calls,
            "tokens": max(usage.tokens or 0, stated.get("tokens", 0)),
            "cost": max(usage.cost or 0, stated.get("cost", 0)),
        }
        for name, most in evaluation.terms.budget.items():
            if used[name] > most:
                about = "an estimated " if name == "cost" and usage.estimated else ""
                yield f"budget.{name} is {most:,.10g}, and it used {about}{used[name]:,.10g}"


@rule
def scope_violation(evaluation: PacketEvaluation) -> Iterator[str]:
    terms, used, verdict = evaluation.terms, evaluation.packet.tools_used, evaluation.state.verdict
    if terms and used:
        if terms.tools is not None:
            yield from tools_outside(used, terms.tools, "its tools")
        for ref, allowed in terms.contract_tools.items():
            yield from tools_outside(used, allowed, f"the tools of contract {ref}")
    if verdict and verdict.verdict == "VIOLATION":
        yield f"{verdict.by} found a violation: {verdict.notes}".removesuffix(": ")


@rule
def stalled(evaluation: PacketEvaluation) -> Iterator[str]:
    state = evaluation.state
    if state.delivery == "acknowledged" and state.status not in FINAL:
        if "work" in evaluation.packet.overdue and evaluation.packet.overdue_reason:
            yield f"{state.owner} took it and did not finish: {evaluation.packet.overdue_reason}"
        elif evaluation.terms and "work" in evaluation.packet.overdue:
            yield f"{state.owner} took it and had not finished after {_format(evaluation.terms.timeout_ms)}"
        elif state.closed:
            yield f"{state.owner} took it and had not finished when the run did"


@rule
def unusually_slow(evaluation: PacketEvaluation) -> Iterator[str]:
    packet, state = evaluation.packet, evaluation.state
    if (allowed := slow_after(packet)) is None:
        return
    # Once it has ended its own timestamps decide, as events that merely came late are not slow work.
    if (took := work_time(packet, state)) is not None:
        said = f"took {format_duration(took)}" if took >= allowed else None
    else:
        running = packet.ran_long and state.delivery == "acknowledged" and not any(stalled(evaluation))
        said = f"has been at it for over {format_duration(allowed)}" if running else None
    if said:
        usual = _format(max(1, packet.usual_ms or 0))
        yield f"{state.owner} {said}. On this route, 95% of recent work ended within {usual}"


@rule
def illegal_transition(evaluation: PacketEvaluation) -> Iterator[str]:
    yield from evaluation.illegal


@rule
def failed(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.state.status == "failed":
        yield _ended(evaluation, "failed")


@rule
def blocked(evaluation: PacketEvaluation) -> Iterator[str]:
    if evaluation.state.status == "blocked":
        yield _ended(evaluation, "was blocked")


def _ended(evaluation: PacketEvaluation, how: str) -> str:
    state = evaluation.state
    ending = None if state.reason == "SCOPE_VIOLATION" and state.completed else state.ending
    why = (ending and (ending.error or ending.summary)) or state.reason
    return f"{state.owner or 'It'} {how}" + (f": {why}" if why else " and gave no reason")


def _format(milliseconds: float) -> str:
    return format_duration(int(milliseconds * MILLISECOND))
