"""The facts of one trace, as a tree with gaps where spans have not arrived."""

from collections.abc import Iterable, Iterator

from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts

_FARTHEST = 200


class SpanTree:
    def __init__(self, facts: Iterable[SpanFacts]) -> None:
        self._facts: dict[str, SpanFacts] = {}
        self._children: dict[str | None, dict[str, SpanFacts]] = {}
        # A span's end replaces its reported start, whichever came first.
        latest = {
            each.id: each for each in sorted(facts, key=lambda each: (each.ending is not Ending.OPEN, each.record))
        }
        for each in sorted(latest.values(), key=lambda each: (each.start, -each.end, each.id)):
            self._put(each)
        self._cut_cycles()

    def __iter__(self) -> Iterator[SpanFacts]:
        """In order of their start, and then those that were added."""
        return iter(list(self._facts.values()))

    def get(self, id: str | None) -> SpanFacts | None:
        return self._facts.get(id) if id else None

    def of(self, framework: str, *kinds: Kind) -> list[SpanFacts]:
        return [
            each for each in self._facts.values() if each.framework == framework and (not kinds or each.kind in kinds)
        ]

    def children(self, id: str | None) -> list[SpanFacts]:
        return list(self._children.get(id, {}).values())

    def orphans(self) -> list[SpanFacts]:
        """Those whose parent has not arrived."""
        return [each for each in self._facts.values() if each.parent and each.parent not in self._facts]

    def tops(self) -> list[SpanFacts]:
        return [each for each in self._facts.values() if each.parent not in self._facts]

    def above(self, facts: SpanFacts, *kinds: Kind) -> SpanFacts | None:
        """The nearest of its ancestors that is of one of these kinds."""
        found = self.get(facts.parent)
        for _ in range(_FARTHEST):
            if found is None or found.kind in kinds:
                return found
            found = self.get(found.parent)
        return None

    def below(self, facts: SpanFacts, *stop_at: Kind) -> Iterator[SpanFacts]:
        """Its descendants, without looking inside those of these kinds."""
        stack = self.children(facts.id)[::-1]
        while stack:
            yield (found := stack.pop())
            if found.kind not in stop_at:
                stack += self.children(found.id)[::-1]

    def add(self, facts: SpanFacts) -> SpanFacts:
        if facts.id not in self._facts:
            # Its children may be there already, and its parent must not be one of them.
            parent, facts.parent = facts.parent, f"above {facts.id}"
            self._put(facts)
            self.move(facts, parent)
        return self._facts[facts.id]

    def move(self, facts: SpanFacts, parent: str | None) -> None:
        """Give it another parent, unless that is itself or below it."""
        ancestor = self.get(parent)
        for _ in range(_FARTHEST):
            if ancestor is None or ancestor is facts:
                break
            ancestor = self.get(ancestor.parent)
        if ancestor is None:
            del self._children[facts.parent][facts.id]
            facts.parent = parent
            self._children.setdefault(parent, {})[facts.id] = facts

    def shift(self, facts: SpanFacts, by: int) -> None:
        for each in (facts, *self.below(facts)):
            each.start, each.end = each.start + by, each.end + by

    def _put(self, facts: SpanFacts) -> None:
        self._facts[facts.id] = self._children.setdefault(facts.parent, {})[facts.id] = facts

    def _cut_cycles(self) -> None:
        reached = {each.id for top in self.tops() for each in (top, *self.below(top))}
        for facts in self._facts.values():
            if facts.id not in reached:
                self.move(facts, None)
                reached.update(each.id for each in (facts, *self.below(facts)))
