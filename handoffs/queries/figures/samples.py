"""What each packet, escalation and run adds to the figures.

A sample carries marks. Every figure is a sum of marks or a ratio of two such sums, so the samples behind a figure are
simply those with its mark.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct, structs

from handoffs.protocol.json_values import brief
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import FINAL, Packet
from handoffs.protocol.timestamps import MILLISECOND
from handoffs.protocol.usage import Usage, total
from handoffs.queries.run_batches import StoredRun

Route = tuple[str, str]
Marks = tuple[tuple[str, int | float], ...]

_GAPS = frozenset({"underspecified", "context_diluted", "contract_breach", "incomplete_trace"})


class Sample(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """It is stored as an array, so a new field goes last."""

    at: int
    run_id: str
    marks: Marks
    text: str
    """A packet's objective, an escalation's question or a run's name."""
    packet_id: str | None = None
    route: Route | None = None
    ack_ms: float | None = None
    completion_ms: float | None = None
    fault: str | None = None
    """The code of the finding that makes it its run's first break."""
    note: str = ""
    usage: Usage | None = None
    """A packet's own. A run's tokens and cost are among its marks."""

    def amount(self, mark: str) -> float:
        return next((amount for name, amount in self.marks if name == mark), 0)


def samples_of(stored: StoredRun) -> list[Sample]:
    lineage, run = stored.lineage, stored.run
    escalated = {each.packet_id for each in stored.escalations}
    samples = [_of_packet(lineage, packet, packet.id in escalated) for packet in lineage.packets.values()]
    if "untimed" in run.tags:
        samples = [structs.replace(each, ack_ms=None, completion_ms=None) for each in samples]
    for each in stored.escalations:
        packet = lineage.packets.get(each.packet_id or "")
        outcome = each.decision or each.state
        marks = _marks({"escalations": 1, f"escalation_{outcome}": 1})
        note = f"{each.decided_by}: {each.note}".removesuffix(": ") if each.decision else ""
        at = min(each.raised_at, each.opened)
        route = _route(packet) if packet else None
        samples.append(Sample(at, run.id, marks, brief(each.question, 120), each.packet_id, route, note=note))
    if lineage.packets:
        samples.append(_of_run(stored))
    return samples


def _of_packet(lineage: Lineage, packet: Packet, escalated: bool) -> Sample:
    state, terms, findings = packet.state, packet.terms, lineage.findings[packet.id]
    broken, first_break = packet.id in lineage.broken, lineage.first_break
    fault = first_break.finding if first_break and first_break.packet is packet else None
    stated = not (terms and terms.inferred)
    whole = _GAPS.isdisjoint(each.code for each in findings)
    taken = state.delivery == "acknowledged"
    # The work that follows a fan-in is on one of its packets.
    has_work = not (terms and terms.joins)
    counts: dict[str, float] = {
        "sent": 1,
        "acknowledged": taken,
        "rejected": state.delivery == "rejected",
        "unacknowledged": state.delivery == "unacknowledged",
        "worked_on": taken and has_work,
        "completed": has_work and state.status == "completed",
        "failed": has_work and state.status == "failed",
        "bad_work": taken and has_work and any(each.severity == "error" and each.side == "task" for each in findings),
        "retries": bool(terms and terms.retry_of),
        "broken": broken,
        "sound": state.status == "completed" and not broken,
        "first_breaks": fault is not None,
        "stated": stated,
        "complete": stated and whole,
        "incomplete": stated and not whole,
        "escalated": escalated,
    }
    if packet.id in lineage.links.children:
        counts.update(_of_merge(lineage, packet))
    # The wait of a held packet is a person's time, not the receiver's.
    acknowledged = state.acknowledged_at if terms and not packet.was_held else None
    began = state.acknowledged_at if packet.was_held else packet.created_at
    ended = state.ended_at if terms and has_work and state.status == "completed" else None
    return Sample(
        at=min(packet.created_at, terms.received) if terms else packet.created_at,
        run_id=packet.run_id,
        marks=_marks(counts),
        text=brief(packet.objective, 120),
        packet_id=packet.id,
        route=_route(packet),
        ack_ms=None if acknowledged is None else (acknowledged - packet.created_at) / MILLISECOND,
        completion_ms=None if ended is None or began is None else (ended - began) / MILLISECOND,
        fault=fault.code if fault else None,
        note=brief((fault or findings[0]).message, 200) if findings else "",
        usage=packet.usage,
    )


def _of_merge(lineage: Lineage, parent: Packet) -> Iterator[tuple[str, float]]:
    children = [lineage.packets[child] for child in lineage.links.children[parent.id]]
    ending = parent.state.ending if parent.state.status == "completed" else None
    if ending:
        used = (each for each in children if each.state.status == "completed" and each.id not in ending.discarded)
        returned = {piece for each in used if each.state.ending for piece in each.state.ending.evidence}
        yield "evidence_returned", len(returned)
        yield "evidence_kept", len(returned.intersection(ending.evidence))
        yield "evidence_lost", len(returned.difference(ending.evidence))

    claims = [
        (key, identity)
        for each in children
        if each.state.ending
        for key, (identity, _) in each.state.ending.claims.items()
    ]
    times_claimed, values = Counter(key for key, _ in claims), Counter(key for key, _ in set(claims))
    contradicted = any(count > 1 for count in values.values())
    yield "compared", any(count > 1 for count in times_claimed.values())
    yield "contradicted", contradicted
    if contradicted and ending:
        unsettled = any(each.code == "contradiction" for each in lineage.findings[parent.id])
        yield "merges", 1
        yield ("unsettled" if unsettled else "settled"), 1


def _of_run(stored: StoredRun) -> Sample:
    run, packets = stored.run, stored.lineage.packets.values()
    over = not run.waiting and (
        run.finished or all(each.state.status in FINAL or each.state.delivery == "unacknowledged" for each in packets)
    )
    first_break = stored.lineage.first_break
    # A trace that fell silent with nothing broken is neither a success nor a failure.
    over = over and (first_break is not None or not run.never_ended)
    successful = over and first_break is None and any(each.state.status == "completed" for each in packets)
    counts: dict[str, float] = {"runs": over, "successful": successful}
    usage = total(each.usage for each in packets) or Usage()
    for unit, spent in (("tokens", usage.tokens), ("cost", usage.cost)):
        if spent is not None and over:
            counts[f"all_{unit}"] = spent
        if spent is not None and successful:
            counts |= {unit: spent, f"runs_with_{unit}": 1}
    at = min(run.updated if run.last_at is None else run.last_at, run.updated)
    note = brief(first_break.finding.message, 200) if first_break else ""
    return Sample(at, run.id, _marks(counts), brief(run.title, 120), note=note)


def _route(packet: Packet) -> Route | None:
    return (packet.source, packet.target) if packet.source and packet.target else None


def _marks(counts: dict[str, float]) -> Marks:
    return _shared(tuple((name, amount + 0) for name, amount in counts.items() if amount))


@lru_cache(4096)
def _shared(marks: Marks) -> Marks:
    """Most samples have one of a few sets of marks, so they share one copy of it."""
    return marks
