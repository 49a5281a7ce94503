"""Which traced packet a question belongs to, when it names none.

Spans and the question arrive in either order, and traced packets can be replaced, so this is worked out on reading.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from msgspec import structs

from handoffs.protocol.escalations import Escalation
from handoffs.protocol.packets import Packet

_MOST_AT_ONCE = 100


def with_packets(escalations: Mapping[str, Escalation], packets: Mapping[str, Packet]) -> dict[str, Escalation]:
    """The same escalations, in the same order. One that names no packet gets the one its agent was working on."""
    unplaced = [each for each in escalations.values() if each.packet_id is None and each.asker]
    ahead: defaultdict[str | None, deque[Packet]] = defaultdict(deque)
    for packet in sorted(_traced(packets.values()) if unplaced else (), key=lambda each: each.created_at):
        ahead[packet.target].append(packet)
    working: defaultdict[str | None, list[Packet]] = defaultdict(list)
    placed = dict(escalations)
    for question in sorted(unplaced, key=lambda each: each.raised_at):
        agent, at = question.asker, question.raised_at
        while ahead[agent] and ahead[agent][0].created_at <= at:
            working[agent].append(ahead[agent].popleft())
        working[agent] = [each for each in working[agent] if each.state.ended_at is None or each.state.ended_at >= at]
        if packet_id := _innermost(working[agent], packets):
            placed[question.id] = structs.replace(question, packet_id=packet_id)
    return placed


def _traced(packets: Iterable[Packet]) -> list[Packet]:
    return [each for each in packets if each.terms and each.terms.basis and not each.terms.joins]


def _innermost(working: list[Packet], packets: Mapping[str, Packet]) -> str | None:
    """None if the agent had several side by side, since nothing shows which of them asked."""
    if not 0 < len(working) <= _MOST_AT_ONCE:
        return None
    ancestors: set[str] = set()
    for packet in working:
        while (parent := packets.get(packet.parent_id or "")) and parent.id not in ancestors:
            ancestors.add(parent.id)
            packet = parent
    innermost = [each.id for each in working if each.id not in ancestors]
    return innermost[0] if len(innermost) == 1 else None
