"""Turning notices into messages: one for all that a rule has to say about a run, and only what is still true."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from django.db import transaction
from django.db.models import Exists, Max, Min, OuterRef, Q

from handoffs.notifications.models import Delivery, Notice, Rule, Trigger
from handoffs.notifications.outbox import PROBLEMS, QUIET, REMINDERS, REQUESTS
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief, dump
from handoffs.protocol.packets import Finding, Packet
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.snapshots import Snapshot, snapshot
from handoffs.store import sql

Address = Callable[..., str]
"""Takes the name of a page and its arguments, and gives the full URL."""

_MOST_ITEMS = 20
_RUNS_A_TURN = 50
_LONGEST_STORM = 120 * SECOND
_LEAST_GAP = {REQUESTS: 10 * SECOND, REMINDERS: 10 * SECOND, PROBLEMS: 60 * SECOND}
_KEPT = 30 * 86_400 * SECOND


def gather(now: int, address: Address) -> bool:
    """Make a delivery of each group of notices that is ready. Returns whether there may be more."""
    if not Notice.objects.filter(due__lte=now).exists():
        return False
    ready = [group for topic in _LEAST_GAP for group in _ready(topic, now)]
    for rule_id, run_id, topic in ready:
        if rule := Rule.objects.select_related("project").filter(pk=rule_id).first():
            _digest(rule, run_id, topic, now, address)
    return len(ready) >= _RUNS_A_TURN


def _ready(topic: str, now: int) -> list[tuple[int, str, str]]:
    same = {"rule": OuterRef("rule"), "run_id": OuterRef("run_id"), "topic": topic}
    just_told = Delivery.objects.filter(**same, created__gt=now - _LEAST_GAP[topic])
    notices = Notice.objects.filter(~Exists(just_told), topic=topic, due__lte=now + QUIET)
    groups = notices.values("rule_id", "run_id").annotate(first=Min("due"), last=Max("due"))
    is_over = Q(last__lte=now) | Q(first__lte=now + QUIET - _LONGEST_STORM)
    groups = groups.filter(is_over if topic == PROBLEMS else Q(first__lte=now)).order_by("first")
    return [(each["rule_id"], each["run_id"], topic) for each in groups[:_RUNS_A_TURN]]


def _digest(rule: Rule, run_id: str, topic: str, now: int, address: Address) -> None:
    # A long run is read before writers are made to wait, which leaves only its latest changes for afterwards.
    if (warmed := snapshot(rule.project, run_id)) and topic == PROBLEMS:
        _ = warmed.lineage
    with transaction.atomic():
        # Keeps out another gatherer, and a writer whose notice would be taken for one that is being deleted.
        sql.lock_project(rule.project_id)
        notices = Notice.objects.filter(rule=rule, run_id=run_id, topic=topic, due__lte=now + QUIET)
        wanted = set(notices.values_list("trigger", "subject"))
        notices.delete()
        run = snapshot(rule.project, run_id)
        if run is None or not wanted:
            return
        found = list(_problems(rule, run, wanted) if topic == PROBLEMS else _requests(run, wanted))
        if not found:
            return
        project, first = rule.project.name, found[0]
        for item in islice(found, _MOST_ITEMS):
            page, key = ("packet", "packetId") if topic == PROBLEMS else ("escalation", "escalationId")
            item["url"] = address(page, project, item[key])
        whole = address("run", project, run_id) if topic == PROBLEMS else address("inbox", project)
        data = {
            "project": project,
            "runId": run_id,
            "runName": run.run.title,
            "url": first["url"] if len(found) == 1 else whole,
            "counts": Counter(item["type"] for item in found),
            "items": found[:_MOST_ITEMS],
        }
        body = {"type": first["type"] if len(found) == 1 else "digest", "timestamp": timestamps.iso(now), "data": data}
        named = first["packetId"] if first["type"] == Trigger.FIRST_BREAK else None
        rule.deliveries.create(run_id=run_id, topic=topic, first_break=named, body=dump(body), created=now, due=now)
        rule.deliveries.filter(created__lt=now - _KEPT, due=None).delete()


def _requests(run: Snapshot, wanted: set[tuple[str, str]]) -> Iterator[Json]:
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


def _problems(rule: Rule, run: Snapshot, wanted: set[tuple[str, str]]) -> Iterator[Json]:
    broke = run.lineage.first_break if (Trigger.FIRST_BREAK, "") in wanted else None
    told = rule.deliveries.filter(run_id=run.run.id)
    if broke and not broke.packet.not_before and not told.filter(first_break=broke.packet.id).exists():
        yield _about(Trigger.FIRST_BREAK, broke.packet, broke.finding) | {"agent": broke.agent, "side": broke.side}
    for packet in run.packets.values():
        delivery = packet.state.delivery
        if (trigger := f"packet.{delivery}", packet.id) in wanted:
            yield from (_about(trigger, packet, each) for each in packet.state.findings if each.code == delivery)


def _about(trigger: str, packet: Packet, finding: Finding) -> Json:
    route = {"packetId": packet.id, "source": packet.source, "target": packet.target}
    return {"type": trigger, **route, "code": finding.code, "message": brief(finding.message)}
