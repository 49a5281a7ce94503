"""Samples in the database, and the tallies of the blocks into which they divide a project's time.

A block runs from its start to the next one's, in whole seconds, and is split when it has grown. A change to its samples
only throws its tallies away. A job counts them again, and until then readers count the samples themselves.
"""

import secrets
from bisect import bisect_right
from collections.abc import Collection, Container, Iterable, Iterator
from functools import partial
from operator import attrgetter

import msgspec
from more_itertools import map_reduce

from handoffs.models import BlockRow, SamplesRow
from handoffs.protocol.timestamps import SECOND
from handoffs.queries.figures.samples import Sample
from handoffs.queries.figures.tallies import Tallies
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import writer

EARLIEST, LATEST = -(2**40), 2**40
"""Seconds that no timestamp reaches. The first block starts at the earliest."""

BLOCK_SAMPLES = 400
_ROWS_AT_ONCE = 2_000
_BLOCKS_AT_ONCE = 20

_SAMPLES = msgspec.json.Decoder(list[Sample])
_encode = msgspec.json.Encoder().encode
in_order = partial(sorted, key=attrgetter("at", "run_id"))


def by_second(samples: Iterable[Sample]) -> Iterator[tuple[int, str]]:
    """The rows of one run."""
    for second, together in map_reduce(samples, lambda each: each.at // SECOND).items():
        yield second, _encode(together).decode()


def samples_in(project_id: int, start: int, end: int, without: Container[str] = ()) -> list[Sample]:
    """From one second up to another, in no order, leaving some runs out."""
    rows = sql.between(SamplesRow, "run_id, body", project_id, "part", start, end)
    return [each for run_id, body in rows if run_id not in without for each in _SAMPLES.decode(body)]


def outdate(project_id: int, seconds: Collection[int]) -> None:
    """The samples of these seconds have changed. The caller holds the project's lock."""
    if not seconds:
        return
    if not SamplesRow.objects.filter(project_id=project_id).exists():
        BlockRow.objects.filter(project_id=project_id).delete()
        return
    starts = [start for (start,) in sql.between(BlockRow, "start", project_id, "start", EARLIEST, LATEST)] or [EARLIEST]
    touched = {starts[bisect_right(starts, second) - 1] for second in seconds}
    sql.upsert(
        BlockRow, "start", "stamp, counted, tallies", [(project_id, each, _stamp(), False, None) for each in touched]
    )


def outdate_all(project_id: int) -> None:
    outdate(project_id, BlockRow.objects.filter(project_id=project_id).values_list("start", flat=True))


def count_blocks(now: int) -> bool:
    """The repeating job. Returns whether there is more to do at once."""
    outdated = BlockRow.objects.filter(counted=False).values_list("project_id", "start", "stamp")
    # Stamps are random, so a block that keeps changing does not keep the others waiting.
    some = list(outdated.order_by("stamp")[:_BLOCKS_AT_ONCE])
    unfinished = [_count(*each) for each in some]
    return any(unfinished) or len(some) == _BLOCKS_AT_ONCE


def _count(project_id: int, start: int, stamp: int) -> bool:
    """Of a very large block only the first part is counted. Returns whether a rest was left."""
    later = BlockRow.objects.filter(project_id=project_id, start__gt=start).order_by("start")
    end = next(iter(later.values_list("start", flat=True)[:1]), LATEST)
    rows = SamplesRow.objects.filter(project_id=project_id, part__gte=start, part__lt=end).order_by("part")
    stop = next((second + 1 for second in rows.values_list("part", flat=True)[_ROWS_AT_ONCE : _ROWS_AT_ONCE + 1]), end)
    parts = _divided(start, in_order(samples_in(project_id, start, stop)))
    counted: dict[int, bytes | None] = {each: Tallies.of(samples).encode() for each, samples in parts.items()}
    if stop < end:
        counted[stop] = None
    elif not parts[start] and start != EARLIEST:
        counted = {}
    return writer.submit(project_id, partial(_save, start, stamp, counted), [], alone=True).result() and stop < end


def _divided(start: int, samples: list[Sample]) -> dict[int, list[Sample]]:
    """By their start. A second is never divided."""
    parts: dict[int, list[Sample]] = {start: []}
    for index, each in enumerate(samples):
        part = parts[start]
        if min(len(part), len(samples) - index) >= BLOCK_SAMPLES and each.at // SECOND > part[-1].at // SECOND:
            start = each.at // SECOND
        parts.setdefault(start, []).append(each)
    return parts


def _save(start: int, stamp: int, counted: dict[int, bytes | None], project_state: StoredProjectState) -> bool:
    project_id = project_state.project_id
    if list(sql.select(BlockRow, "stamp", project_id, "start", [start])) != [(stamp,)]:
        return False
    sql.delete(BlockRow, project_id, "start", [start])
    rows = [(project_id, each, _stamp(), tallies is not None, tallies) for each, tallies in counted.items()]
    sql.insert(BlockRow, "start, stamp, counted, tallies", rows)
    return True


def _stamp() -> int:
    return secrets.randbits(62)
