"""Finding the nodes and graphs of a LangGraph trace, those that are still running included."""

import re
from collections import Counter

from handoffs.formats.otlp.frameworks.langgraph.fields import restore_fields
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts, assumed
from handoffs.formats.otlp.span_tree import SpanTree

_PREBUILT = re.compile(
    r"agent|model|tools|(pre|post)_model_hook|generate_structured_response|.*\.(before|after)_(agent|model)"
)
"""The nodes of a prebuilt agent, its middleware included."""
_RUNNABLE = re.compile(r"Runnable.*|Chat[A-Z].*|Azure.*|.*(Template|Parser|Retriever|Chain|Executor|LLM)")
_PARSING = re.compile(r".*OutputParser")
_UNNAMED = "LangGraph"

Path = tuple[str, ...]


def arrange(tree: SpanTree) -> None:
    ours = tree.of("langgraph")
    _name_started_nodes(tree, ours)
    nodes = _find_nodes(tree, ours)
    _add_running_nodes(tree, ours, nodes)
    graphs: dict[str, list[SpanFacts]] = {}
    for node in tree.of("langgraph", Kind.AGENT):
        graph = tree.get(node.parent)
        # The tasks of the functional API run directly inside their entrypoint, which calls each of them.
        if graph and graph.kind is not Kind.AGENT:
            graphs.setdefault(graph.id, []).append(node)
    restore_fields(tree, graphs)
    for graph in filter(None, map(tree.get, graphs)):
        _read_graph(tree, graph, graphs[graph.id])
    _join_lone_agents(tree)
    _place_transfers(tree, ours)
    for facts in tree.of("langgraph"):
        if facts.parent is None and facts.kind is Kind.OTHER and not facts.notes.get("wrapper"):
            facts.title = facts.name


def _path(facts: SpanFacts | None) -> Path:
    return tuple(key for _, key in facts.notes.get("path", ())) if facts else ()


def _name_started_nodes(tree: SpanTree, ours: list[SpanFacts]) -> None:
    """A span whose start was reported has only a name. The spans that have ended inside it say whether it is a node."""
    started = [each for each in ours if each.ending is Ending.OPEN and not each.notes]
    for facts in reversed(started):
        inner = next((each for each in tree.children(facts.id) if each.notes.get("path")), None)
        if inner:
            above = tree.get(facts.parent)
            path = inner.notes["path"]
            if inner.notes.get("node") and path[-1][0] != facts.name:
                path = path[:-1]
            elif inner.notes.get("node") and not (above and above.framework == "langgraph"):
                path = []
            is_node = bool(path) and path[-1][0] == facts.name
            step = inner.notes.get("step") if path is inner.notes["path"] else None
            facts.notes = {"path": path, "node": is_node, "step": step}
    graphs = {each.parent for each in ours if each.notes.get("node") and _path(each) != _path(tree.get(each.parent))}
    for facts in started:
        above = tree.get(facts.parent)
        if facts.notes or above is None or above.framework != "langgraph" or _RUNNABLE.fullmatch(facts.name or ""):
            continue
        outer = tree.get(above.parent)
        is_outermost = outer is None or outer.framework != "langgraph"
        if above.id in graphs or above.name == _UNNAMED or (is_outermost and not _RUNNABLE.fullmatch(above.name or "")):
            facts.notes = {"path": [*above.notes.get("path", ()), [facts.name, facts.id]], "node": True}
    for facts in started:
        if not facts.notes.get("node") and (facts.name or "").startswith(("Chat", "AzureChat")):
            facts.kind = Kind.OTHER if facts.name == "ChatPromptTemplate" else Kind.MODEL


def _find_nodes(tree: SpanTree, ours: list[SpanFacts]) -> dict[Path, SpanFacts]:
    nodes = {}
    for facts in ours:
        path = _path(facts)
        if facts.notes.get("node") and _path(tree.get(facts.parent)) != path and not _is_graph(tree, facts):
            facts.kind, facts.step, facts.attempt_of = Kind.AGENT, facts.notes.get("step"), path[-1]
            nodes[path] = facts
    return nodes


def _is_graph(tree: SpanTree, facts: SpanFacts) -> bool:
    """The graph that a node runs may have the node's name and path, and arrive before it."""
    inside = (each for each in tree.children(facts.id) if each.notes.get("node") and each.ending is not Ending.OPEN)
    return any(each.separate is None and len(_path(each)) > len(_path(facts)) for each in inside)


def _add_running_nodes(tree: SpanTree, ours: list[SpanFacts], nodes: dict[Path, SpanFacts]) -> None:
    """Give every span whose parent has not arrived the nodes and the graphs that its path shows it to run in."""
    orphans = [each for each in ours if each.parent and tree.get(each.parent) is None and _path(each)]
    running = _Running(tree, nodes)
    for facts in orphans:
        if facts.kind is Kind.AGENT and facts.parent:
            running.graph_at(facts.parent, _path(facts)[:-1], facts)
    for facts in orphans:
        if facts.kind is not Kind.AGENT and facts.parent and tree.get(facts.parent) is None:
            tree.move(facts, running.node_at(_path(facts), facts, facts.parent).id)


class _Running:
    """Adds a node or a graph that has no span yet, and those around it."""

    def __init__(self, tree: SpanTree, nodes: dict[Path, SpanFacts]) -> None:
        self._tree, self._nodes = tree, nodes
        self._graphs = {path[:-1]: node.parent for path, node in nodes.items() if node.parent}

    def node_at(self, path: Path, inner: SpanFacts, id: str) -> SpanFacts:
        if path not in self._nodes:
            graph = self._graphs.setdefault(path[:-1], f"graph {path[:-1]}")
            name = inner.notes["path"][len(path) - 1][0]
            node = self._nodes[path] = self._tree.add(assumed(inner, id, Kind.AGENT, name, graph))
            node.attempt_of, node.notes = path[-1], {"path": inner.notes["path"][: len(path)]}
            node.step = inner.notes.get("step") if path == _path(inner) else None
            self.graph_at(graph, path[:-1], inner)
        return self._nodes[path]

    def graph_at(self, id: str, path: Path, inner: SpanFacts) -> None:
        if self._tree.get(id) is None:
            graph = self._tree.add(assumed(inner, id, Kind.OTHER, inner.notes.get("agent"), None))
            self._tree.move(graph, self.node_at(path, inner, path[-1]).id if path else f"above {id}")


def _read_graph(tree: SpanTree, graph: SpanFacts, nodes: list[SpanFacts]) -> None:
    for node in nodes:
        if (node.name or "").startswith("__"):
            node.kind = Kind.OTHER
            for each in tree.children(node.id):
                each.transfers = []
    nodes = [node for node in nodes if node.kind is Kind.AGENT]
    graph.transfers = []
    above = tree.get(graph.parent)
    beside = [above] if above and above.notes.get("wrapper") else tree.children(graph.parent)[:8]
    graph.edges = next((each.edges for each in beside if each.notes.get("wrapper") and each.name == graph.name), [])
    agent = next((name for node in nodes if (name := node.notes.get("agent"))), None)
    if not nodes or not all(_PREBUILT.fullmatch(node.name or "") for node in nodes):
        graph.kind = Kind.GROUP
        graph.title = graph.name if graph.name != _UNNAMED and not _path(graph) else None
        _number_steps(nodes)
        return
    graph.kind, graph.name, graph.notes["prebuilt"] = Kind.AGENT, graph.name or agent or _UNNAMED, True
    graph.step = graph.separate = None
    graph.sources = []
    for node in nodes:
        node.kind, node.transfers = Kind.OTHER, []
        if node.ending is Ending.PAUSED and graph.ending is Ending.DONE:
            graph.ending = Ending.PAUSED
        for each in tree.children(node.id):
            if not each.notes.get("leaves"):
                each.transfers = []


def _number_steps(nodes: list[SpanFacts]) -> None:
    """A node that is still running may not have said its step. It is in the last one, or after it if that has ended."""
    last: SpanFacts | None = None
    for node in sorted(nodes, key=lambda node: node.start):
        if node.step is None:
            is_beside = last and (last.ending is Ending.OPEN or last.end > node.start)
            node.step = (last.step or 0) + (not is_beside) if last else None
        if node.step is None:
            node.step = min((each.step for each in nodes[:64] if each.step is not None), default=1)
        last = node if last is None or (node.step, node.end) >= (last.step or 0, last.end) else last


def _join_lone_agents(tree: SpanTree) -> None:
    """A node that runs one prebuilt agent is that agent, whatever each is called."""
    inside: dict[str, list[SpanFacts]] = {}
    for agent in tree.of("langgraph", Kind.AGENT):
        node = tree.above(agent, Kind.AGENT, Kind.TOOL, Kind.GROUP) if agent.notes.get("prebuilt") else None
        if node and node.kind is Kind.AGENT and node.attempt_of:
            inside.setdefault(node.id, []).append(agent)
    for agents in inside.values():
        if len({each.name for each in agents}) == 1:
            for agent in agents:
                agent.kind = Kind.OTHER


def _is_chain(tree: SpanTree, facts: SpanFacts) -> bool:
    """A model's reply of one word looks like a router's choice once a parser has made it text."""
    return any(_PARSING.fullmatch(each.name or "") for each in (facts, *tree.children(facts.id)[-1:]))


def _place_transfers(tree: SpanTree, ours: list[SpanFacts]) -> None:
    by_tools: dict[str, Counter[str | None]] = {}
    for facts in ours:
        node = tree.above(facts, Kind.AGENT) if facts.transfers and facts.kind is not Kind.AGENT else None
        if node is None:
            continue
        if facts.kind is not Kind.TOOL:
            # Only a node's own child can be its router. A graph that a node runs repeats the node's Command.
            if not facts.notes.get("router") or facts.parent != node.id or _is_chain(tree, facts):
                facts.transfers = []
            continue
        if facts.notes.get("leaves") and _path(node) == _path(facts) and (outer := tree.above(node, Kind.AGENT)):
            # A tool node of a subgraph sends this Command to the graph above.
            tree.move(facts, (node := outer).id)
        by_tools.setdefault(node.id, Counter()).update(each.target for each in facts.transfers)
    for node in filter(None, map(tree.get, by_tools)):
        node.transfers = [each for each in node.transfers if each.target not in by_tools[node.id]]
