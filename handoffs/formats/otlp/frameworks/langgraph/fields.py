"""OpenInference writes a state of one text as that text alone. Fuller states may show the field that it was in."""

from collections.abc import Iterable

from handoffs.formats.otlp.span_facts import Kind, SpanFacts, Value
from handoffs.formats.otlp.span_tree import SpanTree

_MOST_BRANCHES = 32


def restore_fields(tree: SpanTree, graphs: dict[str, list[SpanFacts]]) -> None:
    """`graphs` are the nodes of each graph, by its id. A text that may be in several fields stays without one."""
    spans, anywhere = tree.of("langgraph"), dict[str, set[str]]()
    for facts in spans:
        for key, name in (*facts.notes.get("given", ()), *facts.notes.get("returned", ())):
            anywhere.setdefault(key, set()).add(name)
    updates: dict[str, set[str]] = {}
    for id, nodes in graphs.items():
        steps: dict[int, list[SpanFacts]] = {}
        for node in nodes:
            steps.setdefault(node.step or 0, []).append(node)
        for number, step in steps.items():
            is_alone = len({node.name for node in step}) == 1
            after = steps.get(number + 1, [])[:_MOST_BRANCHES]
            for node in step:
                if node.output and node.output.partial:
                    key = node.output.digest
                    later = _names(after, "given", key) if after else _names([tree.get(id)], "returned", key)
                    updates[node.id] = _updated(tree, node, key, later, anywhere.get(key, set()), is_alone)
    for facts in spans:
        if facts.kind is not Kind.TOOL:
            _restore(facts.input, anywhere.get(facts.input.digest) if facts.input else None)
            _restore(facts.output, updates.get(facts.id, anywhere.get(facts.output.digest)) if facts.output else None)


def _updated(tree: SpanTree, node: SpanFacts, key: str, later: set[str], anywhere: set[str], alone: bool) -> set[str]:
    """The fields that a node may have written its text to. `later` are those that hold it after the node's step."""
    held = _names([node], "given", key)
    # A router is given the state with its own node's update, and no other's.
    if routed := _names((each for each in tree.children(node.id) if each.notes.get("router")), "given", key):
        return routed - held or routed
    if later:
        return (later - held if alone else None) or later
    return anywhere - held if len(anywhere) == 1 else set()


def _names(spans: Iterable[SpanFacts | None], side: str, key: str) -> set[str]:
    return {name for facts in spans if facts for each, name in facts.notes.get(side, ()) if each == key}


def _restore(state: Value | None, names: set[str] | None) -> None:
    if state and state.partial and names and len(names) == 1:
        (state.field,), state.partial = names, False
