"""One span of LangChain or LangGraph. Span kinds say little: OpenInference calls any name with "agent" in it AGENT."""

import re
from typing import Any

from handoffs.formats.otlp import messages
from handoffs.formats.otlp.frameworks import genai, openinference
from handoffs.formats.otlp.span_facts import (
    Ending,
    SpanFacts,
    Transfer,
    Value,
    content,
    digest,
    facts_of,
    identifier,
    task_in,
    transfer,
    value,
    words,
)
from handoffs.formats.otlp.spans import Span, mapping, mappings, string
from handoffs.protocol.json_values import Json

_PROPERTY = "traceloop.association.properties."
_DEEPEST = 32
_MOST_FIELDS = 24
_PARENT = "__parent__"
_SEND = re.compile(r"""Send\(node=(['"])(.+?)\1(?:, arg=\{'(\w+)': '([^'\\]*)'\})?""")
_RAISED_NAMES = re.compile(r"goto=[\[(]?((?:'[^']+',? ?)+)[\])]?\)$")
_RAISED_SENDS = re.compile(r"(?:goto=[\[(]?|\), )(Send\(node='[^']+')")
_ID = re.compile(r"(?:^|_)id$|[a-z]Id$")
_ASKED = re.compile(r"(?:^|_)(?:query|question|request|input|task|topic|goal|message)$")
_ROUTE = re.compile(r"[\w .:-]{1,100}")


def recognises(span: Span) -> bool:
    return (
        span.scope.endswith("instrumentation.langchain")
        or f"{_PROPERTY}langgraph_node" in span.attributes
        or "langgraph_" in str(span.attributes.get("metadata"))
    )


def read(span: Span) -> SpanFacts:
    metadata = mapping(span.json("metadata")) or {
        name.removeprefix(_PROPERTY): each for name, each in span.attributes.items() if name.startswith(_PROPERTY)
    }
    # A bare number counts the subgraphs that one node has called.
    path = [part for part in str(metadata.get("langgraph_checkpoint_ns") or "").split("|")[:_DEEPEST] if ":" in part]
    kind = span.text(openinference.KIND, "gen_ai.operation.name")
    if kind in ("TOOL", "execute_tool") or (kind == "AGENT" and "tool.name" in span.attributes):
        facts = _tool(span, metadata)
    elif kind in ("LLM", "chat", "text_completion") or (kind == "AGENT" and genai.model_name(span)):
        facts = genai.model_call(span)
    else:
        facts = _chain(span, metadata, path)
    exception = span.exception()[0]
    if exception in ("GraphInterrupt", "NodeInterrupt", "ParentCommand"):
        facts.ending, facts.error = Ending.DONE if exception == "ParentCommand" else Ending.PAUSED, None
    facts.stopped_loop = exception == "GraphRecursionError"
    facts.conversation = facts.conversation or identifier(str(metadata.get("thread_id") or ""))
    if path:
        facts.notes["path"] = [[identifier(part.rpartition(":")[0]), digest(part)[:12]] for part in path]
        step = amount if isinstance(amount := metadata.get("langgraph_step"), int) else None
        facts.notes["step"] = step if step is not None and abs(step) < 2**62 else None
    if agent := identifier(string(metadata.get("lc_agent_name"))):
        facts.notes["agent"] = agent
    return facts


def _chain(span: Span, metadata: Json, path: list[str]) -> SpanFacts:
    """A graph, a node, a router or any other runnable. A node and the graph that it runs may look alike."""
    name = span.text("gen_ai.task.name", "traceloop.entity.name", "gen_ai.agent.name") or span.name
    facts = facts_of(span, name=name.removeprefix("execute_task "))
    given, returned = _state(span, "input"), _state(span, "output")
    if "gen_ai.workflow.nodes" in span.attributes:
        # OpenLLMetry's wrapper around a graph's own span.
        edges = (str(each).partition(" -> ") for each in span.json("gen_ai.workflow.edges") or ())
        facts.edges, facts.notes = [(source, target) for source, _, target in edges], {"wrapper": True}
        return facts
    command = next((each for each in mappings(_listed(returned)) if {"graph", "goto"} <= each.keys()), None)
    if path and name == path[-1].rpartition(":")[0]:
        facts.notes = {"node": True}
        _read_triggers(facts, metadata)
        gotos = _gotos(command["goto"]) if command and command["graph"] is None else _raised(span, path)
        facts.transfers = [transfer for transfer, _ in gotos]
        returned = value(command.get("update")) if command else returned
    elif path and not metadata.get("lc_agent_name") and (routes := _routes(returned)):
        facts.transfers, facts.notes = [route for route, _ in routes], {"router": True}
        sent = [pair for _, fields in routes for pair in fields.items()]
        facts.notes |= {"given": _fields(given), "returned": sent}
        return facts
    facts.input, facts.output = given, returned
    facts.request = _request(given)
    facts.resumes = span.text("input.value") == "null" or {"resume", "goto"} <= mapping(given and given.data).keys()
    if "traceloop.entity.input" in span.attributes and given is None:
        facts.resumes = True
    if openinference.KIND in span.attributes:
        sides = {"given": _fields(given), "returned": _fields(returned)}
        facts.notes |= {side: fields for side, fields in sides.items() if fields}
    return facts


def _state(span: Span, side: str) -> Value | None:
    if wrapped := content(span.text(f"traceloop.entity.{side}")):
        fields = mapping(wrapped.data)
        return wrapped if wrapped.partial else value(fields.get(f"{side}s", fields.get(side)))
    text = span.text(f"{side}.value")
    found = None if text == "null" else content(text)
    if found and isinstance(found.data, str):
        # OpenInference writes an object with one string as that string. `fields` may find the field's name elsewhere.
        found.partial = True
    return found


def _listed(found: Value | None) -> list[Any]:
    return [] if found is None else found.data if isinstance(found.data, list) else [found.data]


def _fields(state: Value | None) -> list[tuple[str, str]]:
    """A state's text fields, each as the digest of its value and its name."""
    texts = [(key, each) for key, each in mapping(state and state.data).items() if each and isinstance(each, str)]
    return [(Value.digest_of(each), name) for key, each in texts[:_MOST_FIELDS] if (name := identifier(key))]


def _request(state: Value | None) -> Value | None:
    fields = mapping(state and state.data)
    if "messages" in fields:
        return words(messages.last_request(fields["messages"])) or task_in(state)
    texts = {key: each for key, each in fields.items() if each and isinstance(each, str) and not _ID.search(key)}
    asked = [each for key, each in texts.items() if len(texts) == 1 or _ASKED.search(key)]
    return task_in(state) or (words(asked[0]) if len(asked) == 1 and "resume" not in fields else None)


def _read_triggers(facts: SpanFacts, metadata: Json) -> None:
    triggers, path = metadata.get("langgraph_triggers"), metadata.get("langgraph_path")
    for trigger in map(str, triggers if isinstance(triggers, list) else ()):
        if trigger.startswith("join:"):
            names = trigger.removeprefix("join:").rpartition(":")[0].split("+")
            facts.sources += filter(None, map(identifier, names))
        elif trigger == "__pregel_push":
            number = str(path[1]) if isinstance(path, list) and len(path) > 1 else ""
            facts.separate = int(number) if number.isdecimal() and len(number) < 10 else 0


def _tool(span: Span, metadata: Json) -> SpanFacts:
    facts = genai.tool(span)
    if "traceloop.entity.input" in span.attributes:
        wrapped = mapping(span.json("traceloop.entity.input"))
        facts.input = value(wrapped.get("inputs") or None) or content(wrapped.get("input_str"))
        facts.output = _state(span, "output")
        facts.task = task_in(facts.input)
    command = next((each for each in mappings(_listed(facts.output)) if each.get("goto") and "graph" in each), {})
    gotos = _gotos(command.get("goto"))
    if not gotos and not span.failed:
        gotos = _gotos(metadata.get("__handoff_destination"))
    for each, _ in gotos:
        told = transfer(each.target, facts.input)
        each.arguments, each.task = told.arguments, told.task
        facts.transfers.append(each)
    if gotos and command.get("graph", _PARENT) == _PARENT:
        facts.notes = {"leaves": True}
    message = mapping(facts.output and facts.output.data)
    if "content" in (fields := mapping(message.get("data") or message.get("kwargs"))):
        facts.output = content(fields["content"])
    return facts


def _gotos(goto: object) -> list[tuple[Transfer, dict[str, str]]]:
    """The nodes in a Command's `goto`, which holds names or the reprs of `Send`s, each with its one text field."""
    found: list[tuple[Transfer, dict[str, str]]] = []
    for item in goto if isinstance(goto, list) else [goto]:
        if isinstance(item, dict) and string(item.get("node")):
            found.append((Transfer(identifier(item["node"]), separate=True), {}))
        elif isinstance(item, str) and (sent := _SEND.match(item)):
            fields = {Value.digest_of(sent[4]): sent[3]} if sent[3] else {}
            found.append((Transfer(identifier(sent[2]), separate=True), fields))
        elif isinstance(item, str) and not item.startswith("__"):
            found.append((Transfer(identifier(item)), {}))
    return [each for each in found if each[0].target]


def _routes(returned: Value | None) -> list[tuple[Transfer, dict[str, str]]]:
    """What a conditional edge chose. A name may be only a key of its path map, or no edge's output at all."""
    items = _listed(returned)
    if not all(isinstance(each, str) and (_SEND.match(each) or _ROUTE.fullmatch(each)) for each in items):
        return []
    routes = _gotos(items) + [(Transfer(each), {}) for each in items if each == "__end__"]
    for route, _ in routes:
        route.tentative = not route.separate
    return routes


def _raised(span: Span, path: list[str]) -> list[tuple[Transfer, dict[str, str]]]:
    """Where a Command from the node's subgraph goes. It travels as an exception, so there is only its repr."""
    kind, command = span.exception()
    if kind != "ParentCommand" or not command.partition(",")[0].endswith(f"{path[-1]}'"):
        return []
    names = _RAISED_NAMES.match(command, max(command.rfind("goto="), 0))
    return _gotos(re.findall("'([^']+)'", names[1]) if names else _RAISED_SENDS.findall(command))
