"""Many small runs on one route, sent a run at a time or all at once."""

from tests.support.agents import Agents

USUAL = {"topic": "Heat pumps", "sources": ["doc-7"], "order": {"id": 7, "total": 12}}


def without(*keys, payload=USUAL):
    return {key: value for key, value in payload.items() if key not in keys}


class Team:
    def __init__(self, api):
        self.api, self.seconds = api, 0

    def story(self, release="1.4.0"):
        """A run whose events wait for `send`."""
        agents = Agents()
        agents.seconds = self.seconds = self.seconds + 10
        agents.send("run.started", name="Report", release=release)
        return agents

    def report(self, payload=USUAL, error=None, release="1.4.0", took=0, source="researcher", target="writer"):
        agents = self.story(release)
        agents.last = agents.hand_off(source, target, payload=payload)
        agents.acknowledge(agents.last)
        agents.seconds += took
        agents.end(agents.last, *["failed"] * bool(error), **{"errorMessage": error} if error else {})
        return agents

    def send(self, *stories):
        events = [event for each in stories for event in each.events]
        assert self.api.post("events", events).json()["refused"] == []
        for each in stories:
            each.api = self.api
        return stories[-1]

    def run(self, *arguments, times=1, **options):
        return self.send(*(self.report(*arguments, **options) for _ in range(times)))

    def findings(self, *arguments, **options):
        agents = self.run(*arguments, **options)
        return agents.packet(agents.last)["findings"]

    def problems(self, query=""):
        return self.api.items(f"problems?{query}")
