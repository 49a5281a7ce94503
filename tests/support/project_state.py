"""The protocol with no database, for tests that try many stories."""

import copy

from handoffs.protocol.admission import admit
from handoffs.protocol.events import Sender, read_event
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.refusals import Limits

SENDER = Sender("test", "test")


def take_in(events, contracts=()):
    project_state = ProjectState(contracts)
    for event in events:
        admit(project_state, read_event(copy.deepcopy(event), Limits()), SENDER, now=0)
    project_state.settle()
    return project_state


def lineage_of(events):
    return Lineage(filter(None, take_in(events).packets.values()))


def codes(lineage):
    """The findings of each packet that has any."""
    return {packet: {each.code for each in found} for packet, found in lineage.findings.items() if found}
