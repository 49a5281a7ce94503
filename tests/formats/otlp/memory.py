"""Recorded and made-up spans, and the pure inference on them with no database."""

import gzip
import tomllib
from itertools import count
from pathlib import Path

import msgspec

from handoffs.formats import otlp
from handoffs.formats.otlp.contents import Contents
from handoffs.formats.otlp.inference import Earlier, infer
from handoffs.formats.otlp.span_facts import SpanFacts
from handoffs.formats.otlp.spans import Span
from handoffs.protocol.admission import admit
from handoffs.protocol.events import Sender, read_event
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.project_state import ProjectState
from handoffs.protocol.refusals import Limits

DATA = Path(__file__).parents[2] / "data"
CAPTURES = sorted(folder.name for folder in (DATA / "captures").iterdir() if (folder / "001.pb").exists())
APPS = sorted(f"{path.parent.name}/{path.name.removesuffix('.pb.gz')}" for path in DATA.glob("apps/*/*.pb.gz"))
TRUTH = {path.parent.name: tomllib.loads(path.read_text()) for path in DATA.glob("apps/*/expected.toml")}


def bodies(name):
    """The requests of a capture, or the one request recorded from an app in tests/frameworks."""
    if name in CAPTURES:
        return [path.read_bytes() for path in sorted((DATA / "captures" / name).glob("*.pb"))]
    return [gzip.decompress((DATA / "apps" / f"{name}.pb.gz").read_bytes())]


def spans(name):
    return [record for body in bodies(name) for record in otlp.from_protobuf(body).records]


def in_batches(records, size):
    return [records[start : start + size] for start in range(0, len(records), size)]


def as_stored(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


class Inferred:
    """What the protocol makes of the events that are inferred from these spans. It raises if it would refuse one."""

    def __init__(self, records, silence=None):
        stored = {record.key: record for record in records}
        contents = Contents(lambda keys: [stored[key] for key in keys])
        traces, left, self.events = {}, {}, []
        for record in stored.values():
            facts = Contents(list).read(record)
            traces.setdefault(facts[0].trace or record.body["traceId"], []).extend(as_stored(facts, list[SpanFacts]))

        def earlier(run, start):
            return as_stored(left.get(run, Earlier()), Earlier)

        for trace_id, facts in sorted(traces.items(), key=lambda each: (min(f.start for f in each[1]), each[0])):
            inference = infer(trace_id, facts, contents, earlier, silence)
            left |= {run: leaves for run, (_, leaves) in inference.runs.items() if leaves}
            self.events += [each.filled(contents) for each in inference.events]

        project_state = ProjectState()
        for item in self.events:
            event = read_event(item, Limits())
            event.basis, event.stamps = "spans", {"inferred": True}
            admit(project_state, event, Sender("exporter", "1"), now=0)
        project_state.settle()
        self.packets = sorted(project_state.packets.values(), key=lambda packet: packet.order)
        self.runs = {run.id: run for run in project_state.runs.values()}
        self.lineages = [Lineage(each for each in self.packets if each.run_id == run) for run in self.runs]

    def told(self, kind):
        return sorted((event for event in self.events if event["event"] == kind), key=lambda event: event["timestamp"])

    def to(self, target):
        return [each for each in self.packets if each.target == target]

    def sent(self, target):
        """The details of each packet to this agent, with its result under `result`."""
        results = {event["packetId"]: event["details"] for event in self.told("packet.terminal")}
        created = (event for event in self.told("packet.created") if event["details"]["target"] == target)
        return [event["details"] | {"result": results.get(event["packetId"])} for event in created]

    @property
    def lines(self):
        """The packets as expected.toml writes them."""
        targets = {each.id: each.target for each in self.packets}
        return [line(each, targets.get(each.parent_id)) for each in self.packets]

    @property
    def tokens(self):
        usages = [each.usage for each in self.packets if each.usage]
        return [sum(each.input_tokens or 0 for each in usages), sum(each.output_tokens or 0 for each in usages)]

    @property
    def first_breaks(self):
        return [f"{found.agent} {found.side}" for each in self.lineages if (found := each.first_break)]

    @property
    def findings(self):
        return [found.code for each in self.lineages for listed in each.findings.values() for found in listed]


def line(packet, parents_target):
    state = packet.state
    shown = state.status if state.delivery == "acknowledged" else state.delivery
    arrow = "=>" if parents_target == packet.source else "->"
    return f"{packet.source} {arrow} {packet.target}: {shown}".removesuffix(": completed")


class Trace:
    """Spans in the GenAI conventions. Times are in seconds."""

    _ids = count(1)

    def __init__(self, conversation=None):
        self.id, self.conversation = f"{next(self._ids):032x}", conversation

    def new_id(self):
        return f"{next(self._ids):016x}"

    def span(self, name, start, end, parent=None, attributes=(), id=None, error=None, resource=(), **fields):
        attributes = {"gen_ai.conversation.id": self.conversation, **dict(attributes)}
        attributes = {key: value for key, value in attributes.items() if value is not None}
        times = (int((1_790_000_000 + time) * 10**9) for time in (start, end))
        fields |= {"parent_span_id": parent, "failed": error is not None, "status_message": error or ""}
        span = Span(self.id, id or self.new_id(), name, *times, attributes, "app", dict(resource), **fields)
        return span.record(self.id)

    def agent(self, name, *where, asked=None, said=None, tokens=None, **fields):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", *where, attributes=attributes | _talk(asked, said, tokens), **fields)

    def model(self, *where, by=None, asked=None, said=None, tokens=100, **fields):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.agent.name": by}
        return self.span("chat", *where, attributes=attributes | _talk(asked, said, tokens), **fields)

    def tool(self, name, *where, by=None, to=None, mode=None, arguments=None, **fields):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.agent.name": by}
        attributes |= {"gen_ai.transfer.target.name": to, "gen_ai.transfer.mode": mode}
        attributes["gen_ai.tool.call.arguments"] = arguments and msgspec.json.encode(arguments).decode()
        return self.span(f"execute_tool {name}", *where, attributes=attributes, **fields)

    def turn(self, name, start, parent, to=None, arguments=None, **fields):
        """An agent that works for a second, and may hand over at the end of it."""
        own = self.new_id()
        handing = (
            [self.tool("transfer", start + 0.8, start + 0.9, own, by=name, to=to, arguments=arguments)] if to else []
        )
        return [*handing, self.agent(name, start, start + 1, parent, id=own, **fields)]

    def started(self, record, watched=False):
        """The report of a span's start."""
        span = Span.of(record)
        pending = {"logfire.span_type": "pending_span", "logfire.pending_parent_id": span.parent_span_id or "0" * 16}
        attributes = span.attributes | pending | ({"transom.watched": True} if watched else {})
        changes = {
            "span_id": self.new_id(),
            "parent_span_id": span.span_id,
            "end": span.start,
            "attributes": attributes,
        }
        return msgspec.structs.replace(span, **changes).record(self.id)


def _talk(asked, said, tokens):
    def messages(role, text):
        return text and msgspec.json.encode([{"role": role, "parts": [{"type": "text", "content": text}]}]).decode()

    usage = {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": tokens // 5} if tokens else {}
    talk = {"gen_ai.input.messages": messages("user", asked), "gen_ai.output.messages": messages("assistant", said)}
    return talk | usage | {"gen_ai.request.model": "gpt-4o-mini"}
