"""The links between the packets of a run, without those that the protocol ignores."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from handoffs.protocol.packets import Packet


class Links:
    """What only a broken run needs is worked out on first use."""

    def __init__(self, packets: Mapping[str, Packet]) -> None:
        self.packets = packets
        """In order of creation."""
        terms = self._terms = {packet_id: packet.terms for packet_id, packet in packets.items() if packet.terms}
        self.parent = _without_cycles({key: each.parent_id for key, each in terms.items() if each.parent_id in packets})
        self.retry_of = _without_cycles({key: each.retry_of for key, each in terms.items() if each.retry_of in packets})
        self.children = inverse({child: [parent] for child, parent in self.parent.items()})
        self.retries = inverse({retry: [original] for retry, original in self.retry_of.items()})

    @cached_property
    def consumes(self) -> dict[str, list[str]]:
        packets = self.packets
        stated = {
            key: [used for used in dict.fromkeys(each.consumes) if used in packets and not self.descends(key, used)]
            for key, each in self._terms.items()
            if each.consumes
        }
        # A parent stands on its children as a consumer does on what it consumes, so a circle may run through both.
        component = _components(stated, self._stands_on(stated))
        return {key: [each for each in used if component[each] != component[key]] for key, used in stated.items()}

    @cached_property
    def upstream_first(self) -> list[str]:
        """Every packet, after its children and all that it consumes."""
        return list(_components(self.packets, self._stands_on(self.consumes)))

    def _stands_on(self, consumes: dict[str, list[str]]) -> dict[str, list[str]]:
        return consumes | {key: [*consumes.get(key, ()), *children] for key, children in self.children.items()}

    @cached_property
    def _family(self) -> "_Spans":
        return _Spans(self.parent, self.children)

    @cached_property
    def _attempts(self) -> "_Spans":
        return _Spans(self.retry_of, self.retries)

    def discarded(self, packet_id: str) -> set[str]:
        ending = self.packets[packet_id].state.ending
        return set(ending.discarded) if ending else set()

    def descends(self, packet_id: str, ancestor: str) -> bool:
        return self._family.within(packet_id, ancestor)

    def is_retry(self, packet_id: str, original: str) -> bool:
        return self._attempts.within(packet_id, original)


def inverse(edges: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    inverted: dict[str, list[str]] = {}
    for start, ends in edges.items():
        for end in ends:
            inverted.setdefault(end, []).append(start)
    return inverted


def reachable(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached: set[str] = set()
    unvisited = list(starts)
    while unvisited:
        fresh = set(edges.get(unvisited.pop(), ())) - reached
        reached |= fresh
        unvisited += fresh
    return reached


def _without_cycles(pointers: Mapping[str, str | None]) -> dict[str, str]:
    kept = {start: end for start, end in pointers.items() if end and end != start}
    component = _components(kept, {start: [end] for start, end in kept.items()})
    return {start: end for start, end in kept.items() if component[start] != component[end]}


class _Spans:
    """Numbers a forest so that "is this below that?" takes no walk."""

    def __init__(self, up: Mapping[str, str], down: Mapping[str, list[str]]) -> None:
        self._start: dict[str, int] = {}
        self._end: dict[str, int] = {}
        stack = [root for root in down if root not in up]
        while stack:
            node = stack[-1]
            if node in self._start:
                self._end[stack.pop()] = len(self._start)
            else:
                self._start[node] = len(self._start)
                stack += down.get(node, ())

    def within(self, node: str, top: str) -> bool:
        return top in self._start and self._start[top] < self._start.get(node, -1) < self._end[top]


def _components(nodes: Iterable[str], edges: Mapping[str, list[str]]) -> dict[str, str]:
    """Each node's strongly connected component, by Tarjan's method without recursion. A node follows all it reaches."""
    component: dict[str, str] = {}
    index: dict[str, int] = {}
    low: dict[str, int] = {}
    path: list[str] = []
    for root in nodes:
        walk: list[tuple[str, Iterator[str]]] = [] if root in index else [(root, iter(edges.get(root, ())))]
        while walk:
            node, onward = walk[-1]
            if node not in index:
                index[node] = low[node] = len(index)
                path.append(node)
            for other in onward:
                if other not in index:
                    walk.append((other, iter(edges.get(other, ()))))
                    break
                if other not in component:
                    low[node] = min(low[node], index[other])
            else:
                walk.pop()
                if walk:
                    low[walk[-1][0]] = min(low[walk[-1][0]], low[node])
                while low[node] == index[node] and node not in component:
                    component[path.pop()] = node
    return component
