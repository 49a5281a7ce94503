"""The samples of runs, read from the runs themselves. A run is worked out again only when it has changed."""

import threading
from collections.abc import Collection, Hashable

from cachetools import TTLCache

from handoffs.models import Project, RunRow
from handoffs.queries.figures.samples import Sample, samples_of
from handoffs.queries.run_batches import stored_runs
from handoffs.store import sql

_CACHED_SAMPLES = 50_000
_CACHED_SECONDS = 120
"""Most runs have been reviewed long before, and are then not asked for again."""

_cache: TTLCache[Hashable, tuple[int, list[Sample]]] = TTLCache(
    _CACHED_SAMPLES, _CACHED_SECONDS, getsizeof=lambda known: len(known[1]) + 1
)
_lock = threading.Lock()


def collect_samples(project: Project, run_ids: Collection[str]) -> list[Sample]:
    samples: list[Sample] = []
    changed = []
    for run_id, version in sql.select(RunRow, "run_id, version", project.pk, "run_id", run_ids):
        with _lock:
            known = _cache.get((project.pk, project.created_at, run_id))
        if known and known[0] == version:
            samples += known[1]
        else:
            changed.append(run_id)
    for stored in stored_runs(project.pk, changed):
        fresh = samples_of(stored)
        if len(fresh) < _CACHED_SAMPLES:
            with _lock:
                _cache[project.pk, project.created_at, stored.run.id] = stored.version, fresh
        samples += fresh
    return samples
