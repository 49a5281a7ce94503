"""Gathering the samples of a period. A run is worked out again only when it has changed."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from operator import attrgetter

from handoffs.models import Project, RunRow
from handoffs.queries.figures.samples import Sample, samples_of
from handoffs.queries.run_batches import stored_runs

_CACHED_SAMPLES = 100_000


@dataclass(frozen=True)
class SampleSet:
    samples: list[Sample]
    """Oldest first."""
    cut_at: int | None
    """Set when the period holds more than was asked for. The samples are then all those after this moment."""


class _Cache:
    def __init__(self) -> None:
        self._runs: OrderedDict[object, tuple[int, list[Sample]]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: object, version: int) -> list[Sample] | None:
        with self._lock:
            known = self._runs.get(key)
            if known is None or known[0] != version:
                return None
            self._runs.move_to_end(key)
            return known[1]

    def put(self, key: object, version: int, samples: list[Sample]) -> None:
        with self._lock:
            if replaced := self._runs.pop(key, None):
                self._size -= len(replaced[1]) + 1
            self._runs[key] = version, samples
            self._size += len(samples) + 1
            while self._size > _CACHED_SAMPLES:
                self._size -= len(self._runs.popitem(last=False)[1][1]) + 1


_cache = _Cache()


def collect_samples(project: Project, since: int | None = None, most: int | None = None) -> SampleSet:
    """Everything from `since` on; with `most`, only the latest runs, up to about that many packets."""
    rows = RunRow.objects.filter(project=project).order_by("-last_at")
    if since is not None:
        rows = rows.filter(last_at__gte=since)
    versions, cut_at = {}, None
    packets, previous = 0, None
    for run_id, version, count, last_at in rows.values_list("run_id", "version", "packets", "last_at").iterator(500):
        if most is not None and packets >= most and last_at != previous:
            cut_at = last_at
            break
        versions[run_id], packets, previous = version, packets + max(count, 1), last_at

    samples: list[Sample] = []
    changed = []
    for run_id, version in versions.items():
        known = _cache.get((project.pk, project.created_at, run_id), version)
        if known is None:
            changed.append(run_id)
        else:
            samples += known
    for stored in stored_runs(project.pk, changed):
        fresh = samples_of(stored)
        _cache.put((project.pk, project.created_at, stored.run.id), stored.version, fresh)
        samples += fresh
    start = since if cut_at is None else cut_at + 1
    if start is not None:
        samples = [each for each in samples if each.at >= start]
    return SampleSet(sorted(samples, key=attrgetter("at", "run_id")), cut_at)
