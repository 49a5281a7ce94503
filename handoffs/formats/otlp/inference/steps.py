"""Where the nodes of one step of a graph came from. The spans give each node's step, and seldom an edge."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from handoffs.formats.otlp.inference.data_flow import DataFlow
from handoffs.formats.otlp.inference.turns import Offer, Source, Turn
from handoffs.formats.otlp.span_facts import Ending

_MOST_BRANCHES = 32
_ByName = Mapping[str, Sequence[Turn]]


class Steps:
    def __init__(self, edges: list[tuple[str, str]], awaited: set[str], data: DataFlow) -> None:
        """`awaited` are the nodes that some join names."""
        self._awaited = awaited
        self._edges, self._data = {(source, target) for source, target in edges}, data
        self._listed = {source for source, _ in edges}
        self._certain: set[tuple[str, str]] = set()
        """Edges that an earlier step of this graph has shown."""
        self._before: list[Turn] = []
        self._joined: dict[str, int] = {}
        self._latest: dict[str, list[Turn]] = {}
        self._waiting: dict[str, list[Turn]] = {}
        """Nodes of earlier steps that nothing has followed: the ends of branches, or of those that a join waits for."""

    def add(self, nodes: list[Turn], later: list[list[Turn]]) -> None:
        """Give each node its sources, unless it is where the graph starts. `later` are the next few steps."""
        before = _by_name(self._before)
        fresh = [node for node in nodes if not node.continues and not node.earlier]
        self._take_offers(fresh)
        free = [node for node in fresh if node.facts.separate is None]
        for node in free:
            self._join(node, before)
        _mark_followed(fresh)
        for node in fresh:
            if node.facts.separate is not None and not node.sources and before:
                node.sources = [Source(self._before[-1], "order", among=tuple(before) if len(before) > 1 else ())]
        self._follow(free, before, later)
        _mark_followed(fresh)
        for node in fresh:
            self._certain.update((s.turn.name, node.name) for s in node.sources if s.turn and s.basis != "order")
        self._waiting = {
            name: left
            for name, turns in [*self._waiting.items(), *before.items()][-_MOST_BRANCHES:]
            if (left := [turn for turn in turns if not turn.followed])
        }
        self._before = nodes
        self._latest |= _by_name(nodes)

    def _take_offers(self, nodes: list[Turn]) -> None:
        offers: dict[tuple[str | None, bool], deque[Offer]] = {}
        waiting = [turn for turns in self._waiting.values() for turn in turns]
        for turn in [*self._before, *waiting]:
            for offer in turn.offers:
                # A node that is deferred takes its transfers some steps later.
                if not offer.taken and not (offer.transfer.separate and turn in waiting):
                    offers.setdefault((offer.transfer.target, offer.transfer.separate), deque()).append(offer)
        for node in sorted(nodes, key=lambda node: node.facts.separate or 0):
            if node.facts.separate is None:
                taken = list({each.source: each for each in offers.pop((node.name, False), ())}.values())
            else:
                queue = offers.get((node.name, True)) or offers.get((node.name, False))
                taken = [queue.popleft()] if queue else []
            for offer in taken:
                offer.taken = True
                node.sources.append(Source(offer.source, offer=offer))

    def _join(self, node: Turn, before: _ByName) -> None:
        """A node names its join whatever started it. The join did so if all its branches have run since it last did."""
        since = self._joined.get(node.name, -1)
        branches = {name: self._latest.get(name, []) for name in node.facts.sources}
        is_ready = bool(branches) and all(turns and (turns[0].step or 0) >= since for turns in branches.values())
        if is_ready and (not before.keys().isdisjoint(branches) or not node.sources):
            self._joined[node.name] = node.step or 0
            _add_sources(node, branches, dict.fromkeys(branches, "stated"))

    def _follow(self, nodes: list[Turn], before: _ByName, later: list[list[Turn]]) -> None:
        """Edges that no span states."""
        candidates = {name: turns for name, turns in before.items() if not all(map(_has_routed, turns))}
        if len(before) == 1 and not self._waiting:
            # Nothing else ran, and each is given the state that it wrote.
            for node in nodes:
                if not node.sources:
                    node.sources = [
                        Source(turn, "data" if turn.output and node.input else "order") for turn in self._before
                    ]
            return
        found = {node: self._evidence(node, candidates) for node in nodes}
        upcoming = {node.name for step in later[:1] for node in step}
        for node, names in found.items():
            if node.name in upcoming and len(names) > 1 and not self._edges:
                # A join on separate edges runs once for each branch, and may read ahead in one that is not finished.
                others = {name for other, theirs in found.items() if other is not node for name in theirs}
                names = {name: basis for name, basis in names.items() if name not in others} or names
            _add_sources(node, before, names)
        _mark_followed(nodes)
        unplaced = [node for node in nodes if not node.sources]
        for node in sorted(unplaced, key=lambda node: -max((_likeness(name, node.name) for name in before), default=0)):
            self._guess(node, candidates or before, is_alone=len(unplaced) == 1)
        if len(nodes) == 1 and not self._edges and self._joined.get(nodes[0].name) != nodes[0].step:
            self._guess_join(nodes[0], candidates, later)
        for node in nodes:
            waiting = {name: turns for name, turns in self._waiting.items() if not turns[0].followed}
            ready = {name: turns for name, turns in waiting.items() if name != node.name and not _has_router(turns[0])}
            _add_sources(node, ready, self._evidence(node, ready) if len(nodes) == 1 else {})

    def _guess_join(self, node: Turn, candidates: _ByName, later: list[list[Turn]]) -> None:
        """The only node of its step may join branches that it does not quote, such as one that gave a verdict."""
        is_routed = any(source.offer for source in node.sources)
        readers = [each for step in later for each in step[:4]]
        for name, (branch, *_) in list(candidates.items())[:_MOST_BRANCHES]:
            if branch.followed or _has_router(branch) or not self._may_lead(branch, node):
                continue
            is_known = self._data.is_traceable(branch)
            if not (is_known and (is_routed or any(self._data.read(each, branch) for each in readers))):
                _add_sources(node, candidates, {name: "order"})

    def _may_lead(self, source: Turn, node: Turn) -> bool:
        """Whether to guess at a plain edge. One from a node to itself would never end."""
        if source.name == node.name:
            return _has_router(source)
        return source.name not in self._awaited or source.name in node.facts.sources

    def _evidence(self, node: Turn, candidates: _ByName) -> dict[str, str]:
        names = list(candidates)[:_MOST_BRANCHES]
        # The edges of a join are listed like any others.
        listed = [name for name in names if (name, node.name) in self._edges and name not in node.facts.sources]
        firsts = [candidates[name][0] for name in names]
        routed = {name for name in listed if _has_router(candidates[name][0])}
        if self._edges and (len(routed) < len(listed) or len(listed) == 1):
            # An edge that a router guards is listed whether or not it was taken.
            certain = len(listed) == 1 and not node.sources
            # A node that only a `Send` reaches is missing from the list, with its edges.
            unlisted = [
                name for name in names if name not in self._listed and candidates[name][0].facts.separate is not None
            ]
            return {name: "data" for name in unlisted if self._data.read(node, candidates[name][0], firsts)} | {
                name: "stated"
                for name in listed
                if certain or name not in routed or self._data.read(node, candidates[name][0], firsts)
            }
        possible = [name for name in names if (name, node.name) in self._edges or name not in self._listed]
        if self._edges:
            possible = [n for n in possible if n in listed or n in node.facts.sources or _has_router(candidates[n][0])]
        read = [n for n in possible if any(self._data.read(node, turn, firsts) for turn in candidates[n][:4])]
        known = [n for n in possible if (n, node.name) in self._certain and not _has_router(candidates[n][0])]
        return dict.fromkeys(known, "order") | dict.fromkeys(read, "data")

    def _guess(self, node: Turn, candidates: _ByName, is_alone: bool) -> None:
        listed = {name: turns for name, turns in candidates.items() if (name, node.name) in self._edges}
        likely = {name: turns for name, turns in candidates.items() if self._may_lead(turns[0], node)}
        candidates = listed or likely or candidates
        unfollowed = [name for name, turns in candidates.items() if not turns[0].followed]
        if is_alone and unfollowed:
            chosen = unfollowed
        else:
            best = max(candidates, key=lambda name: (_likeness(name, node.name), name in unfollowed), default=None)
            chosen = [best] if best else []
        among = tuple(candidates)[:_MOST_BRANCHES] if len(candidates) > 1 else ()
        node.sources += [Source(turn, "order", among=among) for name in chosen for turn in candidates[name]]
        _mark_followed([node])


def _by_name(turns: list[Turn]) -> dict[str, list[Turn]]:
    named: dict[str, list[Turn]] = {}
    for turn in turns:
        if turn.ending is not Ending.FAILED:
            named.setdefault(turn.name, []).append(turn)
    return named


def _add_sources(node: Turn, turns: _ByName, bases: Mapping[str, str]) -> None:
    known = {each.turn for each in node.sources}
    node.sources += [Source(turn, basis) for name, basis in bases.items() for turn in turns[name] if turn not in known]


def _mark_followed(nodes: list[Turn]) -> None:
    for turn in (source.turn for node in nodes for source in node.sources if source.turn):
        turn.followed = True


def _has_router(turn: Turn) -> bool:
    return bool(turn.offers)


def _has_routed(turn: Turn) -> bool:
    """Its router or its Command said where control goes, so it is unlikely to have a plain edge as well."""
    return bool(turn.offers) and all(
        each.taken or each.transfer.target == "__end__" or not each.transfer.tentative for each in turn.offers
    )


def _likeness(one: str, other: str) -> int:
    """The nodes of one branch are often named alike: `fetch_eu` and `price_eu`, or `a1` and `a2`."""
    parts = [set(re.findall(r"[^\W\d_]+", name.casefold())) for name in (one, other)]
    return 10 * len(parts[0] & parts[1]) + (one[:3] == other[:3])
