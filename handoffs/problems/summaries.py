"""How a run went, in the few figures that a list shows."""

from msgspec import Struct

from handoffs.protocol.json_values import brief
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.routes import UNKNOWN


class Summary(Struct, omit_defaults=True):
    """Counts of packets. Each is in one of them at most."""

    rejected: int = 0
    unacknowledged: int = 0
    failed: int = 0
    recovered: int = 0
    warned: int = 0
    broken_by: str | None = None
    why: str = ""


def summarize(lineage: Lineage) -> Summary:
    summary = Summary()
    for key, found in lineage.findings.items():
        if not found:
            continue
        delivery = lineage.packets[key].state.delivery
        if key not in lineage.broken:
            summary.warned += found[0].severity == "warning"
        elif key in lineage.handled:
            summary.recovered += 1
        elif delivery == "rejected":
            summary.rejected += 1
        elif delivery == "unacknowledged":
            summary.unacknowledged += 1
        elif delivery != "held":
            summary.failed += 1
    # A packet that is held for a person is their question, and no break yet.
    if (first := lineage.first_break) and (summary.rejected or summary.unacknowledged or summary.failed):
        summary.broken_by = first.agent or UNKNOWN
        said = first.finding.message.removeprefix(f"{first.agent} failed: ")
        summary.why = brief(said.removeprefix(f"{first.agent} took it and "), 200)
    return summary
