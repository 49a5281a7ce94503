"""The figures of any period, from the tallies of its blocks and the samples at its edges."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from cachetools import LRUCache

from handoffs.indexes.blocks import EARLIEST, LATEST, in_order, samples_in
from handoffs.models import BlockRow, Project, SamplesRow
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.figures.aggregates import Aggregate
from handoffs.queries.figures.collect import collect_samples
from handoffs.queries.figures.samples import Route, Sample
from handoffs.queries.figures.tallies import Tallies
from handoffs.store import sql

_CACHED_BYTES = 32_000_000

_cache = LRUCache[Hashable, tuple[list[int], Tallies]](_CACHED_BYTES, lambda known: known[1].size)
"""By project and stretch of time, with the stamps of the blocks. So newer tallies take the place of older ones."""
_cache_lock = threading.Lock()


class _Block(NamedTuple):
    """Its times are seconds."""

    start: int
    end: int
    stamp: int
    counted: bool


@contextmanager
def reading_figures(project: Project, unreviewed: Iterable[str]) -> Iterator["Figures"]:
    """`unreviewed` is a query, not yet run, for the runs whose stored samples cannot be trusted."""
    with sql.one_moment():
        yield Figures(project, set(unreviewed))


class Figures:
    def __init__(self, project: Project, unreviewed: set[str]) -> None:
        self._project_id, self._unreviewed = project.pk, unreviewed
        self._fresh = in_order(collect_samples(project, unreviewed))
        rows = sql.between(BlockRow, "start, stamp, counted", project.pk, "start", EARLIEST, LATEST)
        rows = rows or [(EARLIEST, 0, False)]
        self._starts = [row[0] for row in rows]
        ends = [*self._starts[1:], LATEST]
        self._blocks = [_Block(row[0], end, row[1], row[2]) for row, end in zip(rows, ends, strict=True)]
        seconds = {second for (second,) in sql.select(SamplesRow, "part", project.pk, "run_id", unreviewed)}
        seconds.update(each.at // SECOND for each in self._fresh)
        self._changing = {self._blocks[bisect_right(self._starts, second) - 1] for second in seconds}
        self._samples: dict[_Block, list[Sample]] = {}
        self._uncached: dict[Hashable, Tallies] = {}

    def aggregate(self, since: int | None = None, until: int | None = None, route: Route | None = None) -> Aggregate:
        """`until` is not included."""
        since, until = _bounds(since, until)

        def is_counted(block: _Block) -> bool:
            is_inside = since <= block.start * SECOND and block.end * SECOND <= until
            return block.counted and is_inside and block not in self._changing

        parts: list[Tallies] = []
        for counted, blocks in groupby(self._overlapping(since, until), is_counted):
            if counted:
                parts += map(self._merged, _groups(list(blocks)))
            else:
                parts += [self._count(block, since, until) for block in blocks]
        return Aggregate([each.only(route) for each in parts] if route else parts)

    def latest(
        self, since: int | None, until: int | None, route: Route | None, mark: str | None
    ) -> Iterator[list[Sample]]:
        """The samples, a block at a time and the newest first. A block in which none has the mark may be skipped."""
        since, until = _bounds(since, until)
        for block in reversed(self._overlapping(since, until)):
            if block.counted and block not in self._changing and (route or mark):
                tallies = self._merged([block])
                whole = (tallies.only(route) if route else tallies).whole
                if whole.first is None or (mark and mark not in whole.sums):
                    continue
            found = _within(self._read(block), since, until)
            yield [each for each in reversed(found) if route in (None, each.route)]

    def _overlapping(self, since: int, until: int) -> list[_Block]:
        first = bisect_right(self._starts, since // SECOND) - 1
        return self._blocks[first : bisect_right(self._starts, (until - 1) // SECOND)]

    def _merged(self, blocks: list[_Block]) -> Tallies:
        start, end = blocks[0].start, blocks[-1].end

        def merge() -> Tallies:
            rows = sql.between(BlockRow, "tallies", self._project_id, "start", start, end)
            return Tallies.merged([Tallies.decode(tallies) for (tallies,) in rows])

        return _cached((self._project_id, start, end), blocks, merge)

    def _count(self, block: _Block, since: int, until: int) -> Tallies:
        def count() -> Tallies:
            if block not in self._samples:
                self._samples[block] = self._read(block)
            return Tallies.of(_within(self._samples[block], since, until))

        start, end = max(since, block.start * SECOND), min(until, block.end * SECOND)
        key = self._project_id, start, end, "cut"
        # A period that ends now starts at a moment that will not be asked for again.
        if block not in self._changing and not start % SECOND:
            return _cached(key, [block], count)
        if key not in self._uncached:
            self._uncached[key] = count()
        return self._uncached[key]

    def _read(self, block: _Block) -> list[Sample]:
        stored = samples_in(self._project_id, block.start, block.end, self._unreviewed)
        return in_order(stored + _within(self._fresh, block.start * SECOND, block.end * SECOND))


def _bounds(since: int | None, until: int | None) -> tuple[int, int]:
    earliest, latest = EARLIEST * SECOND, LATEST * SECOND
    return earliest if since is None else max(since, earliest), latest if until is None else min(until, latest)


def _within(samples: list[Sample], since: int, until: int) -> list[Sample]:
    at = attrgetter("at")
    return samples[bisect_left(samples, since, key=at) : bisect_left(samples, until, key=at)]


def _groups(blocks: list[_Block]) -> list[list[_Block]]:
    """A few groups, most of which stay the same when blocks come or go at either end, and so are found in the cache.

    Each block has a rank that looks random. A group starts at any that outranks all before it, or all after it.
    That makes about 2 ln(n) groups.
    """
    ranks = [crc32(b"%d" % block.start) for block in blocks]
    highest = {*accumulate(ranks, max), *accumulate(reversed(ranks), max)}
    starts = [index for index, rank in enumerate(ranks) if rank in highest]
    return [blocks[start:end] for start, end in pairwise([*starts, len(blocks)])]


def _cached(key: Hashable, blocks: list[_Block], work_out: Callable[[], Tallies]) -> Tallies:
    stamps = [each.stamp for each in blocks]
    with _cache_lock:
        known = _cache.get(key)
    if known and known[0] == stamps:
        return known[1]
    tallies = work_out()
    if tallies.size <= _CACHED_BYTES:
        with _cache_lock:
            _cache[key] = stamps, tallies
    return tallies
