"""A conversation as frameworks report it: every turn repeats all that was said before."""

import json
import random
from functools import cache
from pydoc_data.topics import topics

from more_itertools import chunked
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.agents import START, Agents


@cache
def _words():
    return " ".join(topics.values()).split()


def prose(length, seed):
    """English in runs of a few words. By itself it compresses about three times."""
    words, chance, text = _words(), random.Random(seed), []
    for _ in range(length // 8 + 1):
        at = chance.randrange(len(words))
        text += words[at : at + 3]
    return " ".join(text)[:length]


def histories(turns, seed, length=750):
    """For each turn, the messages that the model is given, and its answer."""
    said = []
    for turn in range(turns):
        said.append({"role": "user", "content": prose(length, f"{seed} asks {turn}")})
        answer = {"role": "assistant", "content": prose(length, f"{seed} answers {turn}")}
        yield list(said), answer
        said.append(answer)


def events(run, turns):
    """The history is each handoff's payload, and the input of its model call."""
    agents = Agents(run=run)
    for given, answer in histories(turns, run):
        packet = agents.hand_off(payload={"messages": given})
        agents.acknowledge(packet)
        agents.send("model.called", packet, model="scripted", input=given, output=answer)
        agents.end(packet, output=answer)
    return agents.events


def span_requests(run, turns, spans_a_request=1, one_trace=False):
    """An agent's span and a model's for each turn, in OpenInference's attributes. `run` is the conversation."""
    chance, spans = random.Random(run), []
    trace, root = chance.randbytes(16), chance.randbytes(8) if one_trace else b""

    def add(name, span_id, parent, start, end, attributes):
        listed = [{"key": key, "value": {"string_value": value}} for key, value in attributes.items()]
        listed.append({"key": "session.id", "value": {"string_value": run}})
        times = {"start_time_unix_nano": (START + start) * 10**9, "end_time_unix_nano": (START + end) * 10**9}
        ids = {"trace_id": trace, "span_id": span_id, "parent_span_id": parent}
        spans.append({"name": name, "attributes": listed, **ids, **times})

    for turn, (given, answer) in enumerate(histories(turns, run)):
        trace, agent, at = trace if one_trace else chance.randbytes(16), chance.randbytes(8), turn * 4
        model = {"openinference.span.kind": "LLM", "llm.model_name": "scripted"}
        for side, messages in (("input", given), ("output", [answer])):
            for n, message in enumerate(messages):
                model |= {f"llm.{side}_messages.{n}.message.{field}": value for field, value in message.items()}
        add("chat", chance.randbytes(8), agent, at + 1, at + 2, model)
        talk = {
            "input.value": json.dumps({"messages": given}),
            "output.value": json.dumps({"messages": [*given, answer]}),
        }
        name = ("writer", "editor")[turn % 2]
        add(name, agent, root, at, at + 3, {"openinference.span.kind": "AGENT", "agent.name": name, **talk})
    if one_trace:
        add("team", root, b"", -1, turns * 4, {"openinference.span.kind": "CHAIN"})
    return [
        ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": batch}]}]).SerializeToString()
        for batch in chunked(spans, spans_a_request)
    ]
