import json
from urllib.parse import quote, urlencode

import pytest


class Importer:
    """Uploads files to a project, and reads back what became of them."""

    def __init__(self, api):
        self.api = api

    def post(self, name, content, **query):
        body = content if isinstance(content, bytes) else "".join(json.dumps(each) + "\n" for each in content).encode()
        return self.api.post(f"imports?{urlencode({'filename': name, **query})}", body)

    def upload(self, name, content, **query):
        reply = self.post(name, content, **query)
        assert reply.status_code == 200, reply.content
        return reply.json()

    def run_of(self, name, content, **query):
        receipt = self.upload(name, content, **query)
        assert receipt["refused"] == []
        (run,) = receipt["runIds"]
        return run

    def run(self, run):
        return self.api.read(f"runs/{quote(run, safe='')}")

    def run_ids(self):
        return [run["runId"] for run in self.api.items("runs")]

    def packets(self, run):
        return self.api.items(f"runs/{quote(run, safe='')}/packets")

    def events(self, run, kind):
        return [each for each in self.api.items(f"runs/{quote(run, safe='')}/events") if each["event"] == kind]

    def handoffs(self, run):
        return [(each["source"], each["target"], each["delivery"], each["status"]) for each in self.packets(run)]

    def findings(self, run):
        return {finding["code"] for packet in self.packets(run) for finding in packet["findings"]}

    def rooms(self, run):
        return {room["name"]: set(room["agents"]) for room in self.run(run)["rooms"]}

    def said(self, run):
        return [(each.get("actor"), each["details"]["text"]) for each in self.events(run, "message.posted")]


@pytest.fixture
def files(api):
    return Importer(api())


@pytest.fixture
def elsewhere(api):
    """Makes an Importer for a new project."""
    from handoffs.models import Project

    return lambda role="agent": Importer(api(role, Project.objects.create(name=f"other-{Project.objects.count()}")))
