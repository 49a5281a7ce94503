"""LangGraph, as OpenInference traces it.

A span's checkpoint namespace, such as `buyer:<id>|tools:<id>`, is the path of graph nodes that it runs in. That names
its spell long before the node's own span arrives. Span kinds say little: AGENT marks any name with "agent" in it.
"""

import re
from collections import Counter
from typing import Any

from msgspec.structs import replace

from handoffs.formats.otlp import openinference
from handoffs.formats.otlp.readings import (
    Act,
    Ending,
    Kind,
    Proof,
    Reading,
    Role,
    Sighting,
    clip,
    digest,
    identifier,
    outcome,
    transfer_act,
)
from handoffs.formats.otlp.spans import Span, mapping, mappings, string

_TOOLS = "tools"
_LOOP = re.compile(r"agent|model|(pre|post)_model_hook|generate_structured_response|.*\.(before|after)_(agent|model)")
"""The other nodes of a prebuilt agent, its middleware included."""
_DEEPEST = 32
_PARENT = "__parent__"
_SEND = re.compile(r"""Send\(node=(['"])(.+?)\1""")
_RAISED_NAMES = re.compile(r"goto=[\[(]?((?:'[^']+',? ?)+)[\])]?\)$")
_RAISED_SENDS = re.compile(r"(?:goto=[\[(]?|\), )Send\(node='([^']+)'")


def recognises(span: Span) -> bool:
    return span.scope.endswith("instrumentation.langchain") or "langgraph_" in str(span.attributes.get("metadata"))


def read(span: Span) -> Reading:
    metadata = mapping(span.json("metadata"))
    # A bare number counts the subgraphs that one node has called.
    path = [part for part in str(metadata.get("langgraph_checkpoint_ns") or "").split("|")[:_DEEPEST] if ":" in part]
    kind, node = span.text(openinference.KIND), _name(path)
    reading = Reading(conversation=openinference.conversation(span))
    base = Sighting("", span.key, None, span.start, span.end, conversation=reading.conversation)
    owner = _owner(path)
    # The kind of a tool or a model with "agent" in its name is AGENT too.
    if kind == "TOOL" or (kind == "AGENT" and "tool.name" in span.attributes):
        _read_tool(span, metadata, path, reading)
        reading.host = reading.host or (_key(span, owner) if owner else None)
    elif kind == "LLM" or (kind == "AGENT" and "llm.output_messages.0.message.role" in span.attributes):
        call = openinference.model_call(span)
        reading.acts = [call]
        if node != _TOOLS:
            reading.host = _key(span, owner) if owner else None
            base = replace(base, prompt=call.input, answer=call.output)
    elif span.name == node:
        _read_node(span, metadata, path, reading, base)
    elif not path or node == _TOOLS:
        _read_graph(span, path, reading, base)
        return reading
    elif owner == path and str(span.attributes.get("output.value")).startswith(('["Send(', "Send(")):
        reading.host = _key(span, owner)
        reading.acts = _gotos(span, _targets(span.json("output.value") or span.text("output.value")))
    else:
        return reading
    reading.sightings += _enclosing(span, path, owner, base)
    return reading


def _name(path: list[str]) -> str:
    return path[-1].partition(":")[0] if path else ""


def _is_own(node: str) -> bool:
    """Whether the app named this node, rather than LangGraph."""
    return bool(node) and node != _TOOLS and not node.startswith("__") and not _LOOP.fullmatch(node)


def _owner(path: list[str]) -> list[str] | None:
    """The path of the spell that a span belongs to. None where only the spans above it can tell."""
    node, outer = _name(path), _name(path[:-1])
    if _is_own(node) or (node == _TOOLS and outer in ("", _TOOLS)):
        return path
    return path[:-1] if _is_own(outer) else None


def _key(span: Span, path: list[str]) -> str:
    return f"{span.trace_id}/{digest(*path)}"


def _node(span: Span, path: list[str], base: Sighting) -> Sighting:
    name, inner = _name(path), _is_own(_name(path[:-1]))
    return replace(
        base,
        spell=_key(span, path),
        agent=identifier(name),
        role=Role.TOOL_NODE if name == _TOOLS else Role.INNER_NODE if inner else Role.NODE,
        inside=_key(span, path[:-1]) if inner else None,
        in_team=True,
    )


def _enclosing(span: Span, path: list[str], owner: list[str] | None, base: Sighting) -> list[Sighting]:
    """Open sightings of the nodes that a span runs in, up to the nearest tool call."""
    sightings = []
    while owner:
        sightings.append(replace(_node(span, owner, base), holds_agent=len(owner) < len(path)))
        owner = owner[:-1] if _is_own(_name(owner[:-1])) else None
    return sightings


def _ended(span: Span, sighting: Sighting) -> Sighting:
    ending, error = outcome(span)
    match span.exception()[0]:
        case "GraphInterrupt" | "NodeInterrupt":
            ending, error = Ending.PAUSED, None
        case "ParentCommand":
            ending, error = Ending.DONE, None
    return replace(sighting, ending=ending, error=error, parent=span.parent)


def _read_node(span: Span, metadata: dict[str, Any], path: list[str], reading: Reading, base: Sighting) -> None:
    """A node's span. The graph that it runs often has the same name and metadata; the two are then one spell."""
    node, owner = _name(path), _owner(path)
    if owner == path:
        step = metadata.get("langgraph_step")
        sighting = replace(
            _ended(span, _node(span, path, base)),
            step=step if isinstance(step, int) and abs(step) < 2**62 else None,
            sent="__pregel_push" in str(metadata.get("langgraph_triggers")),
            task=digest(*path),
        )
        reading.sightings, reading.host = [sighting], sighting.spell
        if node != _TOOLS:
            reading.acts = _gotos(span, _returned(span) or _raised(span, path))
    elif owner:
        reading.host = _key(span, owner)
    elif span.parent and _LOOP.fullmatch(node) and _name(path[:-1]) in ("", _TOOLS):
        # The graph above is one agent, run by itself or called by a tool.
        reading.host = f"{span.parent}/graph"
        agent = identifier(string(metadata.get("lc_agent_name")))
        reading.sightings = [replace(base, spell=reading.host, agent=agent, role=Role.GRAPH, holds_agent=True)]


def _read_graph(span: Span, path: list[str], reading: Reading, base: Sighting) -> None:
    name = None if span.name == "LangGraph" else span.name
    graph = replace(base, spell=f"{span.key}/graph", agent=identifier(name) or "agent", role=Role.GRAPH)
    reading.sightings = [replace(_ended(span, graph), task=digest(*path, name) if path else None)]
    reading.title = None if path else name


def _read_tool(span: Span, metadata: dict[str, Any], path: list[str], reading: Reading) -> None:
    output = span.json("output.value")
    command = mapping(output) or next((each for each in mappings(output) if each.get("goto")), {})
    leaves = command.get("graph") == _PARENT
    targets = _targets(command.get("goto")) if leaves or len(path) == 1 else []
    if not targets and not span.failed:
        targets = _targets(metadata.get("__handoff_destination"))
    call = openinference.tool_call(span)
    if span.exception()[0] == "GraphInterrupt":
        reading.acts = [replace(call, paused=True, error=None)]
    elif targets:
        reading.acts = [
            replace(transfer_act(span, target, call.input), id=f"{span.span_id} to {identifier(target)}", count=count)
            for target, count in Counter(targets).items()
        ]
        if leaves and _is_own(_name(path[:-1])):
            reading.host = _key(span, path[:-1])
    else:
        message = mapping(mapping(output).get("data"))
        reading.acts = [replace(call, output=clip(string(message.get("content")), 2000) or call.output)]


def _targets(goto: object) -> list[str]:
    """The nodes in a Command's `goto`: names, or the reprs of `Send`s."""
    items = [item for item in (goto if isinstance(goto, list) else [goto]) if isinstance(item, str)]
    names = [sent[2] if (sent := _SEND.match(item)) else item for item in items]
    return [name for name in names if _is_own(name)]


def _returned(span: Span) -> list[str]:
    """Where the Command that a node returned goes."""
    if not str(span.attributes.get("output.value")).startswith('{"graph": null'):
        return []
    return _targets(mapping(span.json("output.value")).get("goto"))


def _raised(span: Span, path: list[str]) -> list[str]:
    """Where a Command from the node's subgraph goes. It travels as an exception, so there is only its repr."""
    kind, command = span.exception()
    if kind != "ParentCommand" or not command.partition(",")[0].endswith(f"{path[-1]}'"):
        return []
    names = _RAISED_NAMES.match(command, max(command.rfind("goto="), 0))
    return _targets(re.findall("'([^']+)'", names[1]) if names else _RAISED_SENDS.findall(command))


def _gotos(span: Span, targets: list[str]) -> list[Act]:
    # The step's spans end together, so the start of this one says nothing of when control moved.
    moved = Act(Kind.TRANSFER, "", span.key, span.end, span.end, proof=Proof.REPEATED)
    counts = Counter(map(identifier, targets))
    return [replace(moved, id=f"to {target}", name=target, count=count) for target, count in counts.items()]
