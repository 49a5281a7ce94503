"""Bringing the samples and the words of runs up to date, in short transactions."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from more_itertools import constrained_batches

from handoffs.indexes import blocks, search
from handoffs.models import PresenceRow, RunRow, SamplesRow, WordsRow
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.runs import Run
from handoffs.queries.figures.samples import samples_of
from handoffs.queries.run_batches import StoredRun, escalations_of
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import writer

ReadRun = tuple[Run, int, Lineage]
"""With its version, which was read before its packets."""

_STEP_ROWS, _STEP_BYTES = 500, 400_000
_COSTS: dict[sql.Table, int] = {SamplesRow: 1, WordsRow: 12}
"""What a byte counts as. Words have their trigrams to index."""


class _Change(NamedTuple):
    table: sql.Table
    run_id: str
    part: int
    body: str | None
    """None deletes the row."""
    cost: int


def index_runs(project_id: int, runs: Mapping[str, ReadRun | None]) -> set[str]:
    """None stands for a run that is gone. Returns those that changed meanwhile, and so are not done.

    The runs must await their review until this returns, since their rows are not written all at once.
    """
    escalations, agents = escalations_of(project_id, runs), defaultdict[str, list[str]](list)
    for run_id, agent in sql.select(PresenceRow, "run_id, agent", project_id, "run_id", runs):
        agents[run_id].append(agent)
    samples: dict[tuple[str, int], str] = {}
    words: dict[tuple[str, int], str] = {}
    for run, version, lineage in filter(None, runs.values()):
        found = samples_of(StoredRun(run, version, lineage, escalations[run.id]))
        samples.update(((run.id, second), body) for second, body in blocks.by_second(found))
        parts = search.words_of(run, lineage.packets.values(), sorted(agents[run.id]))
        words.update(((run.id, part), body) for part, body in enumerate(parts))
    changes = _changes(SamplesRow, project_id, runs, samples) + _changes(WordsRow, project_id, runs, words)
    versions = {run_id: read[1] if read else None for run_id, read in runs.items()}
    changed: set[str] = set()
    for step in constrained_batches(changes, _STEP_BYTES, _STEP_ROWS, lambda each: each.cost, strict=False):
        if left := [each for each in step if each.run_id not in changed]:
            changed |= writer.submit(project_id, partial(_write, left, versions), [], alone=True).result()
    return changed


def forget_runs(project_id: int, run_ids: Collection[str]) -> bool:
    """The caller holds the project's lock. Returns False if it is too much work, and must be left to a review."""
    sizes = [
        cost * size
        for table, cost in _COSTS.items()
        for (size,) in sql.select(table, "length(body)", project_id, "run_id", run_ids)
    ]
    if len(sizes) > _STEP_ROWS or sum(sizes) > _STEP_BYTES:
        return False
    seconds = {second for (second,) in sql.select(SamplesRow, "part", project_id, "run_id", run_ids)}
    for table in (SamplesRow, WordsRow):
        sql.delete(table, project_id, "run_id", run_ids)
    blocks.outdate(project_id, seconds)
    return True


def _changes(
    table: sql.Table, project_id: int, run_ids: Collection[str], wanted: dict[tuple[str, int], str]
) -> list[_Change]:
    rows = sql.select(table, "run_id, part, body", project_id, "run_id", run_ids)
    stored = {(run_id, part): body for run_id, part, body in rows}
    return [
        _Change(
            table,
            key[0],
            key[1],
            wanted.get(key),
            _COSTS[table] * (len(wanted.get(key, "")) + len(stored.get(key, ""))),
        )
        for key in wanted | stored
        if wanted.get(key) != stored.get(key)
    ]


def _write(step: list[_Change], versions: dict[str, int | None], project_state: StoredProjectState) -> set[str]:
    """Only a run's present version is ever written, so two reviews at once cannot undo each other's work."""
    project_id, run_ids = project_state.project_id, {each.run_id for each in step}
    present = dict(sql.select(RunRow, "run_id, version", project_id, "run_id", run_ids))
    changed = {run_id for run_id in run_ids if present.get(run_id) != versions[run_id]}
    step = [each for each in step if each.run_id not in changed]
    for table in (SamplesRow, WordsRow):
        rows = [(project_id, each.run_id, each.part, each.body) for each in step if each.table is table]
        sql.upsert(table, "run_id, part", "body", [row for row in rows if row[3] is not None])
        sql.delete_each(table, "run_id, part", [row[:3] for row in rows if row[3] is None])
    blocks.outdate(project_id, {each.part for each in step if each.table is SamplesRow})
    return changed
