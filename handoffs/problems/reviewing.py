"""Reviewing the runs that have changed: each one's lineage is read whole, and replaces what it had added before.

That takes time in proportion to a run, so it is done after the commit and in batches, and never for each event.
The reading needs no lock, and only its result is written under the project's.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import msgspec
from django.db.models import Count

from handoffs import clock, wakeups
from handoffs.indexes import indexing
from handoffs.models import PACKET, RUN, PacketRow, Project, RunRow
from handoffs.problems.causes import Sighting, sightings
from handoffs.problems.models import PendingRun, RunReview
from handoffs.problems.pace import Bursts, Outcome, Pace
from handoffs.problems.problem_set import ProblemSet
from handoffs.problems.summaries import Summary, summarize
from handoffs.problems.traffic import SHARES, Shares, Traffic
from handoffs.problems.trials import end_trials
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Packet
from handoffs.protocol.routes import route_of
from handoffs.protocol.runs import Run
from handoffs.queries.snapshots import snapshot
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import Unavailable, write_alone

READER_SECONDS = 2
"""How long a program that reads problems is kept waiting for the runs that have changed."""

_BATCH_RUNS = 500
_BATCH_PACKETS = 2_500
_LARGE_RUN = 500
_FEW_RUNS = 20
"""A project with no more waiting is reviewed even during a burst, which may be another's."""

_bursts = Bursts()
_paces = defaultdict[int, Pace](Pace)
_encode = msgspec.json.Encoder().encode


@dataclass
class _ReadRun:
    """With nothing but its id, it is gone."""

    id: str
    version: int | None = None
    release: str = ""
    handoffs: Counter[str] = field(default_factory=Counter)
    """On each route."""
    sightings: list[Sighting] = field(default_factory=list)
    summary: Summary | None = None
    quiet: bool = True
    read: indexing.ReadRun | None = None

    @classmethod
    def of(cls, run: Run, version: int, lineage: Lineage) -> "_ReadRun":
        handoffs = Counter(map(route_of, lineage.packets.values()))
        found = list(sightings(lineage))
        return cls(run.id, version, run.release, handoffs, found, summarize(lineage), read=(run, version, lineage))


def review_runs(now: int) -> bool:
    """The repeating job: one batch for each project. Returns whether there is more to do at once."""
    more = False
    is_put_off = _bursts.may_end_soon()
    for project_id, waiting in PendingRun.objects.values_list("project_id").annotate(Count("run_id")):
        if waiting <= _FEW_RUNS or not is_put_off:
            more |= _paces[project_id].take_turn(partial(_review_batch, project_id, now))
    return more


def catch_up(project_id: int, seconds: float = 0) -> None:
    """For a reader who should see what was just sent. With no `seconds` to spare, only if one batch will do it."""
    until = time.monotonic() + seconds
    with suppress(Unavailable):
        waiting = PendingRun.objects.filter(project_id=project_id)[: _BATCH_RUNS + 1].count()
        if waiting and (seconds or waiting <= _BATCH_RUNS):
            while _review_batch(project_id, clock.now()).more and time.monotonic() < until:
                pass


def forget_runs(project_id: int, run_ids: Collection[str], now: int) -> None:
    """The caller holds the project's lock."""
    _replace(project_id, list(map(_ReadRun, run_ids)), now).save(deleting=True)
    if not indexing.forget_runs(project_id, run_ids):
        sql.insert(PendingRun, "run_id, quiet", [(project_id, each, True) for each in set(run_ids)])


def _review_batch(project_id: int, now: int) -> Outcome:
    pending = PendingRun.objects.filter(project_id=project_id).order_by("id")
    waiting = dict(pending.values_list("run_id", "id")[: _BATCH_RUNS + 1])
    runs = list(_read(project_id, waiting))
    changed = indexing.index_runs(project_id, {run.id: run.read for run in runs})
    # No run has this version, so these stay in the queue.
    runs = [replace(run, version=-1) if run.id in changed else run for run in runs]
    asked, more = time.monotonic(), len(runs) < len(waiting)

    def store(project_state: StoredProjectState) -> float:
        waited = time.monotonic() - asked
        _store(project_state, runs, waiting, more, now)
        return waited

    waited = write_alone(project_id, store)
    wakeups.announce([wakeups.project_topic(project_id)])
    return Outcome(more, waited)


def _store(project_state: StoredProjectState, runs: list[_ReadRun], rows: dict[str, int], more: bool, now: int) -> None:
    """`rows` are the ids of the runs' places in the queue. If one is gone, another review has come between."""
    project_id = project_state.project_id
    quiet = dict(sql.select(PendingRun, "run_id, quiet", project_id, "id", [rows[run.id] for run in runs]))
    runs = [replace(run, quiet=run.summary is None or bool(quiet[run.id])) for run in runs if run.id in quiet]
    problems = _replace(project_id, runs, now)
    problems.save()
    versions = dict(sql.select(RunRow, "run_id, version", project_id, "run_id", quiet))
    changed = [(project_id, run.id, bool(quiet[run.id])) for run in runs if versions.get(run.id) != run.version]
    sql.insert(PendingRun, "run_id, quiet", changed)
    if not more:
        # Not before, as a run that is still waiting may be the one in which the field broke something.
        end_trials(project_state, problems.traffic, now)


def _read(project_id: int, waiting: Collection[str]) -> Iterator[_ReadRun]:
    rows = sql.select(RunRow, "run_id, version, state", project_id, "run_id", waiting)
    runs = {run_id: (RUN.decode(state), version) for run_id, version, state in rows}
    sizes = {run_id: run.packets for run_id, (run, _) in runs.items()}
    batch: list[str] = []
    size = 0
    for run_id in waiting:
        if len(batch) < _BATCH_RUNS and size < _BATCH_PACKETS:
            batch.append(run_id)
            size += sizes.get(run_id, 0)
    small = {run_id for run_id in batch if sizes.get(run_id, _LARGE_RUN) < _LARGE_RUN}
    packets: defaultdict[str, list[Packet]] = defaultdict(list)
    for run_id, state in sql.select(PacketRow, "run_id, state", project_id, "run_id", small):
        packets[run_id].append(PACKET.decode(state))
    for run_id in batch:
        if run_id in small:
            yield _ReadRun.of(*runs[run_id], Lineage(packets[run_id]))
        # A large run's snapshot reads only the packets that changed, and its pages share it.
        elif run_id in runs and (found := snapshot(Project.objects.get(pk=project_id), run_id)):
            yield _ReadRun.of(found.run, found.version, found.lineage) if found.run.id == run_id else _ReadRun(run_id)
        else:
            yield _ReadRun(run_id)


def _replace(project_id: int, runs: list[_ReadRun], now: int) -> ProblemSet:
    run_ids = [run.id for run in runs]
    stored = sql.select(RunReview, "run_id, release, routes", project_id, "run_id", run_ids)
    before: dict[str, tuple[Shares, str]] = {key: (SHARES.decode(routes), release) for key, release, routes in stored}
    traffic = Traffic(project_id)
    traffic.load(set[str]().union(*(run.handoffs for run in runs), *(shares for shares, _ in before.values())))
    problems = ProblemSet(project_id, traffic, before, now)
    problems.load(chain.from_iterable(run.sightings for run in runs))
    rows = []
    for run in runs:
        shares = traffic.recount(*before.get(run.id, ({}, "")), run.handoffs, run.release)
        problems.recount(run.id, run.release, shares, run.sightings, run.quiet)
        if run.summary:
            texts = _encode(run.summary).decode(), _encode(shares).decode()
            rows.append((project_id, run.id, run.release, run.summary.broken_by, *texts))
    sql.upsert(RunReview, "run_id", "release, broken_by, summary, routes", rows)
    sql.delete(RunReview, project_id, "run_id", [run.id for run in runs if not run.summary])
    sql.delete(PendingRun, project_id, "run_id", run_ids)
    traffic.save(now)
    return problems
