"""The adapter on a shelf in memory, and spans made up for a test."""

import gzip
from collections import Counter
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from handoffs.formats import otlp
from handoffs.formats.otlp.spans import Span
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Sender, read_event
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.refusals import Limits

DATA = Path(__file__).parents[2] / "data"
CAPTURES = sorted(folder.name for folder in (DATA / "captures").iterdir() if (folder / "001.pb").exists())
APPS = sorted(path.name.removesuffix(".pb.gz") for path in (DATA / "apps").glob("*.pb.gz"))


def bodies(name):
    """The requests of a capture, or the one request recorded from an app in tests/frameworks."""
    if name in CAPTURES:
        return [path.read_bytes() for path in sorted((DATA / "captures" / name).glob("*.pb"))]
    return [gzip.decompress((DATA / "apps" / f"{name}.pb.gz").read_bytes())]


def spans(name):
    return [record for body in bodies(name) for record in otlp.from_protobuf(body).records]


def in_batches(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


class Memory:
    def __init__(self, *requests):
        self.records, self.kept, self.bases = {}, {}, {}
        self.work = Counter()
        for records in requests:
            self.send(records)

    def send(self, records):
        fresh = {record.key: record for record in records if record.key not in self.records}
        self.records |= fresh
        inferred = otlp.infer(list(fresh.values()), self)
        self.work["events"] += sum(map(len, inferred.values()))
        self.bases |= inferred

    def get(self, key):
        self.work["records read"] += 1
        return self.records.get(key)

    def notes(self, keys):
        self.work["notes read"] += len(keys)
        return {key: self.kept[key] for key in keys if key in self.kept}

    def keep(self, notes):
        self.work["notes written"] += len(notes)
        self.kept |= notes
        for key in [key for key, note in notes.items() if note is None]:
            del self.kept[key]

    @property
    def events(self):
        events = (event for events in self.bases.values() for event in events)
        return sorted(events, key=lambda event: (event["timestamp"], event["eventId"]))

    def told(self, kind):
        return [event for event in self.events if event["event"] == kind]

    @property
    def packets(self):
        """What the protocol makes of the events. It raises if it would refuse one."""
        project_state = ProjectState()
        for item in self.events:
            event = read_event(item, Limits())
            event.basis, event.stamps = "spans", {"inferred": True}
            admit(project_state, event, Sender("exporter", "1"), now=0)
        project_state.settle()
        return [
            SimpleNamespace(id=p.id, run=p.run_id, terms=p.terms, state=p.state) for p in project_state.packets.values()
        ]

    @property
    def lines(self):
        """The packets as tests/data/apps/expected.toml writes them."""
        return [line(packet) for packet in self.packets]


def line(packet):
    terms, state = packet.terms, packet.state
    shown = state.status if state.delivery == "acknowledged" else state.delivery
    return f"{terms.source} {'=>' if terms.parent_id else '->'} {terms.target}: {shown}".removesuffix(": completed")


class Trace:
    """Spans in the GenAI conventions. Times are in seconds."""

    _ids = count(1)

    def __init__(self, conversation=None):
        self.id, self.conversation = f"{next(self._ids):032x}", conversation

    def new_id(self):
        return f"{next(self._ids):016x}"

    def span(self, name, start, end, parent=None, attributes=(), id=None, error=None, scope="app", **fields):
        attributes = {"gen_ai.conversation.id": self.conversation, **dict(attributes)}
        times = (int((1_790_000_000 + time) * 10**9) for time in (start, end))
        fields |= {"parent_span_id": parent, "failed": error is not None, "status_message": error or ""}
        return Span(self.id, id or self.new_id(), name, *times, attributes, scope, {}, **fields).record(self.id)

    def agent(self, name, *where, **fields):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", *where, attributes=attributes, **fields)

    def tool(self, name, *where, by=None, to=None, **fields):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.agent.name": by}
        attributes["gen_ai.transfer.target.name"] = to
        return self.span(f"execute_tool {name}", *where, attributes=attributes, **fields)

    def spell(self, name, start, parent, to=None, **fields):
        """An agent that works for a second, and may hand over at the end of it."""
        own = self.new_id()
        transfer = [self.tool("transfer", start + 0.8, start + 0.9, own, by=name, to=to)] if to else []
        return [*transfer, self.agent(name, start, start + 1, parent, id=own, **fields)]
