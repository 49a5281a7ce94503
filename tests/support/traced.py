"""Stories told in the events that inference gives, for tests of what reads them."""

from handoffs import clock
from handoffs.protocol.admission import admit
from handoffs.protocol.events import read_event
from handoffs.protocol.refusals import Limits
from handoffs.store.writer import write
from tests.support.agents import Agents
from tests.support.project_state import SENDER


class TracedAgents(Agents):
    def __init__(self, api, project, run=None):
        super().__init__(api, run)
        self.project = project

    def send(self, kind, packet=None, actor=None, **details):
        event = read_event(self.event(kind, packet, actor, **details), Limits())
        event.basis, event.stamps = self.run, {"inferred": True}
        write(self.project.pk, lambda project_state: admit(project_state, event, SENDER, clock.now()))

    def hand_off(self, source="planner", target="coder", **fields):
        return super().hand_off(
            source, target, **{"basis": "stated", "expectedOutput": None, "ackTimeoutMs": 0} | fields
        )
