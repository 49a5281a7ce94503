"""What a message says: the items that are true of a run now. It is asked again before each attempt to send."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from handoffs.notifications.models import Delivery, Trigger
from handoffs.notifications.outbox import PROBLEMS
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief, dump
from handoffs.protocol.packets import Finding, Packet
from handoffs.queries.snapshots import Snapshot

Address = Callable[..., str]
"""Takes the name of a page and its arguments, and gives the full URL."""

Wanted = Collection[tuple[str, str]]
"""Each notice's trigger and subject."""

MOST_ITEMS = 20


def compose(delivery: Delivery, run: Snapshot, address: Address) -> bool:
    """Write the delivery's body from those of its notices that still hold, without saving. False if none does."""
    is_problem, wanted = delivery.topic == PROBLEMS, delivery.wanted
    found = list(_problems(delivery, run, wanted) if is_problem else _requests(run, wanted))
    if not found:
        return False
    project, first = delivery.rule.project.name, found[0]
    for item in found[:MOST_ITEMS]:
        page, key = ("packet", "packetId") if is_problem else ("escalation", "escalationId")
        item["url"] = address(page, project, item[key])
    whole = address("run", project, run.run.id) if is_problem else address("inbox", project)
    data = {
        "project": project,
        "runId": run.run.id,
        "runName": run.run.title,
        "url": first["url"] if len(found) == 1 else whole,
        "counts": Counter(item["type"] for item in found),
        "items": found[:MOST_ITEMS],
    }
    kind = first["type"] if len(found) == 1 else "digest"
    delivery.body = dump({"type": kind, "timestamp": timestamps.iso(delivery.created), "data": data})
    delivery.first_break = first["packetId"] if first["type"] == Trigger.FIRST_BREAK else None
    return True


def _requests(run: Snapshot, wanted: Wanted) -> Iterator[Json]:
    triggers = {subject: trigger for trigger, subject in wanted}
    for each in run.escalations.values():
        if each.id in triggers and each.state == "open":
            yield {
                "type": triggers[each.id],
                "escalationId": each.id,
                "packetId": each.packet_id,
                "askedBy": each.asker,
                "question": brief(each.question),
                "expiresAt": None if each.expires is None else timestamps.iso(each.expires),
            }


def _problems(delivery: Delivery, run: Snapshot, wanted: Wanted) -> Iterator[Json]:
    broke = run.lineage.first_break if (Trigger.FIRST_BREAK, "") in wanted else None
    if broke and not broke.packet.not_before and _is_news(delivery, broke.packet):
        yield _about(Trigger.FIRST_BREAK, broke.packet, broke.finding) | {"agent": broke.agent, "side": broke.side}
    for packet in run.packets.values():
        outcome = packet.state.delivery
        if (trigger := f"packet.{outcome}", packet.id) in wanted:
            yield from (_about(trigger, packet, each) for each in packet.state.findings if each.code == outcome)


def _is_news(delivery: Delivery, first_break: Packet) -> bool:
    """A message that is already made never takes up another break: that one gets a message of its own."""
    if delivery.pk:
        return delivery.first_break == first_break.id
    return not delivery.rule.deliveries.filter(run_id=delivery.run_id, first_break=first_break.id).exists()


def _about(trigger: str, packet: Packet, finding: Finding) -> Json:
    route = {"packetId": packet.id, "source": packet.source, "target": packet.target}
    return {"type": trigger, **route, "code": finding.code, "message": brief(finding.message)}
