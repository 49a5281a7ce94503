"""A project's recent packets, as the evidence from which contracts are drafted and on which they are tried."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from django.db.models import QuerySet

from handoffs.models import PRESENCE, PacketRow, PresenceRow
from handoffs.protocol.contract_drafts import Draft, PastPacket, TrialResult, try_contract
from handoffs.protocol.contracts import Contract, split_ref
from handoffs.protocol.findings import contract_breaches
from handoffs.protocol.packets import Packet
from handoffs.queries.packet_details import details_of
from handoffs.store import sql
from handoffs.store.placements import placements

LOOK_BACK = 20_000
"""How many of the project's latest packets are searched for those on a route."""
SAMPLE = 500
_LARGEST_EXAMPLE = 256 * 1024


@dataclass(frozen=True)
class Trial:
    tried: int
    catches: list[TrialResult]
    inferred: int
    """How many of those tried were inferred, which a contract can only flag."""
    not_recorded: int
    """How many lack their payload, which was therefore not checked."""

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(catch.effect for catch in self.catches)
        return {effect: counted[effect] for effect in ("rejected", "held", "flagged") if counted[effect]}


def busiest_routes(project_id: int, most: int = 50) -> list[tuple[tuple[str | None, str | None], int]]:
    return Counter(_latest(project_id).values_list("source", "target")[:LOOK_BACK]).most_common(most)


def recent_breaches(project_id: int) -> dict[str, list[tuple[Packet, list[str]]]]:
    """By contract name: the latest packets that breached it, and how."""
    found: dict[str, list[tuple[Packet, list[str]]]] = {}
    for row in _latest(project_id).filter(breached=True)[:SAMPLE]:
        messages: dict[str, list[str]] = {}
        for ref, message in contract_breaches(row.packet):
            messages.setdefault(split_ref(ref)[0], []).append(message)
        for name, said in messages.items():
            found.setdefault(name, []).append((row.packet, said))
    return found


def draft(project_id: int, source: str, target: str, without: str | None = None) -> Draft:
    """Learn from the route's packets that went well, so that the draft catches those that did not."""
    learnt = Draft()
    route = Contract("", 0, {"route": {"source": source, "target": target}})
    packets = (row.packet for row in _bound_by(project_id, route) if not row.faulty and row.packet_id != without)
    for detail in details_of(project_id, packets):
        if detail.size <= _LARGEST_EXAMPLE:
            learnt.learn(PastPacket(detail.packet, detail.fields, detail.result, detail.has_payload, detail.has_output))
    return learnt


def try_on_history(project_id: int, contract: Contract) -> Trial:
    packets = [row.packet for row in _bound_by(project_id, contract)]
    outcomes = (
        try_contract(contract, PastPacket(each.packet, each.sent, each.result, each.has_payload, each.has_output))
        for each in details_of(project_id, packets)
    )
    terms = [packet.terms for packet in packets if packet.terms]
    inferred, not_recorded = sum(each.inferred for each in terms), sum(not each.payload_recorded for each in terms)
    return Trial(len(packets), [catch for catch in outcomes if catch], inferred, not_recorded)


def _latest(project_id: int) -> QuerySet[PacketRow]:
    return PacketRow.objects.filter(project_id=project_id, received__isnull=False).order_by("-received")


def _bound_by(project_id: int, contract: Contract) -> list[PacketRow]:
    """The latest packets on its route or, if it has none, those that a version of it applied to."""
    matching = _on_route(project_id, contract) if "route" in contract.body else _naming(project_id, contract.name)
    return list(PacketRow.objects.filter(pk__in=list(islice(matching, SAMPLE))).order_by("-received"))


def _on_route(project_id: int, contract: Contract) -> Iterator[int]:
    rows = list(_latest(project_id).values_list("pk", "run_id", "source", "target")[:LOOK_BACK])
    states = sql.select(PresenceRow, "state", project_id, "run_id", {row[1] for row in rows})
    joined = {(each.run_id, each.agent): each.rooms for each in (PRESENCE.decode(state) for (state,) in states)}
    placed = placements(project_id)
    for key, run_id, *ends in rows:
        if contract.covers(
            *({agent, placed.get(agent, agent), *joined.get((run_id, agent), ())} for agent in map(str, ends))
        ):
            yield key


def _naming(project_id: int, name: str) -> Iterator[int]:
    for row in _latest(project_id).only("state")[:LOOK_BACK].iterator():
        if row.packet.terms and any(split_ref(ref)[0] == name for ref in row.packet.terms.ruling.contracts):
            yield row.pk
