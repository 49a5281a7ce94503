"""What each person made of a packet. Its state holds only the verdict that counts, which is the latest."""

from collections.abc import Iterable

from handoffs.models import EventRow
from handoffs.protocol.json_values import brief
from handoffs.protocol.packet_state import PERSON
from handoffs.protocol.packets import Packet, Verdict
from handoffs.store import log


def verdicts_by_people(project_id: int, packets: Iterable[Packet]) -> dict[str, list[Verdict]]:
    """By packet: each person's latest verdict, ending with the one that counts."""
    counting = {packet.id: packet.verdicts[PERSON] for packet in packets if PERSON in packet.verdicts}
    if not counting:
        return {}
    rows = EventRow.objects.filter(project_id=project_id, type="verification.verdict", origin="person")
    found = {}
    for packet_id, last in counting.items():
        events = log.read(rows.filter(packet_id=packet_id, seq__lte=last.seq).order_by("at", "seq"))
        latest = sorted({each.sender_id: each for each in events}.values(), key=lambda each: (each.at, each.seq))
        found[packet_id] = [
            Verdict(each.details["verdict"], each.sent_by, brief(each.details.get("notes", "")), each.at, each.seq)
            for each in latest
        ]
    return found


def is_disputed(verdicts: list[Verdict]) -> bool:
    """One person passed it and another did not."""
    return len({each.verdict == "PASS" for each in verdicts}) > 1
