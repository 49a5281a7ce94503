"""Reviewing the runs that have changed: each one's lineage is read whole, and replaces what it had added before.

That takes time in proportion to a run, so it is done after the commit and in batches, and never for each event.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

import msgspec

from handoffs import clock, wakeups
from handoffs.models import PACKET, RUN, PacketRow, Project, RunRow
from handoffs.problems.causes import sightings
from handoffs.problems.models import PendingRun, RunReview
from handoffs.problems.problem_set import ProblemSet
from handoffs.problems.summaries import summarize
from handoffs.problems.traffic import SHARES, Shares, Traffic
from handoffs.problems.trials import end_trials
from handoffs.protocol.lineage import Lineage
from handoffs.protocol.packets import Packet
from handoffs.protocol.routes import route_of
from handoffs.queries.snapshots import snapshot
from handoffs.store import sql
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import Unavailable, write

READER_SECONDS = 2
"""How long a program that reads problems is kept waiting for the runs that have changed."""

_BATCH_RUNS = 500
_BATCH_PACKETS = 2_500
_LARGE_RUN = 500
_BUSY_SECONDS = 0.005
"""A review that waits this long for its turn has found the writer busy."""
_REST_IF_BUSY, _REST = 40, 4
"""After a review, the project is left alone for this many times as long as it took."""
_LONGEST_REST_SECONDS = 30

_resting_until: dict[int, float] = {}
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class _ReadRun:
    id: str
    release: str
    lineage: Lineage | None
    """None if it is gone."""
    quiet: bool


@dataclass(frozen=True)
class _Outcome:
    more: bool
    waited: float
    took: float


def review_runs(now: int) -> bool:
    """The repeating job: one batch for each project. Returns whether there is more to do at once."""
    more = False
    for project_id in PendingRun.objects.values_list("project_id", flat=True).distinct():
        if time.monotonic() >= _resting_until.get(project_id, 0):
            outcome = _review_batch(project_id, now)
            times = _REST_IF_BUSY if outcome.waited > _BUSY_SECONDS else 0 if outcome.more else _REST
            _resting_until[project_id] = time.monotonic() + min(outcome.took * times, _LONGEST_REST_SECONDS)
            more |= not times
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
    _replace(project_id, [_ReadRun(each, "", None, True) for each in run_ids], now).save(deleting=True)


def _review_batch(project_id: int, now: int) -> _Outcome:
    outcome = write(project_id, partial(_review, now, time.monotonic()))
    wakeups.announce([wakeups.project_topic(project_id)])
    return outcome


def _review(now: int, asked: float, project_state: StoredProjectState) -> _Outcome:
    started, project_id = time.monotonic(), project_state.project_id
    pending = PendingRun.objects.filter(project_id=project_id).order_by("id")
    waiting = dict(pending.values_list("run_id", "quiet")[: _BATCH_RUNS + 1])
    runs = list(_read(project_id, waiting))
    problems = _replace(project_id, runs, now)
    problems.save()
    if not (more := len(runs) < len(waiting)):
        # Not before, as a run that is still waiting may be the one in which the field broke something.
        end_trials(project_state, problems.traffic, now)
    return _Outcome(more, started - asked, time.monotonic() - started)


def _read(project_id: int, waiting: dict[str, bool]) -> Iterator[_ReadRun]:
    rows = sql.select(RunRow, "run_id, state", project_id, "run_id", waiting)
    runs = {run_id: RUN.decode(state) for run_id, state in rows}
    batch: list[str] = []
    size = 0
    for run_id in waiting:
        if len(batch) < _BATCH_RUNS and size < _BATCH_PACKETS:
            batch.append(run_id)
            size += runs[run_id].packets if run_id in runs else 0
    small = {run_id for run_id in batch if run_id in runs and runs[run_id].packets < _LARGE_RUN}
    packets: defaultdict[str, list[Packet]] = defaultdict(list)
    for run_id, state in sql.select(PacketRow, "run_id, state", project_id, "run_id", small):
        packets[run_id].append(PACKET.decode(state))
    for run_id in batch:
        if run_id in small:
            yield _ReadRun(run_id, runs[run_id].release, Lineage(packets[run_id]), waiting[run_id])
        # A large run's snapshot reads only the packets that changed, and its pages share it.
        elif run_id in runs and (found := snapshot(Project.objects.get(pk=project_id), run_id)):
            yield _ReadRun(run_id, found.run.release, found.lineage, waiting[run_id])
        else:
            yield _ReadRun(run_id, "", None, True)


def _replace(project_id: int, runs: list[_ReadRun], now: int) -> ProblemSet:
    run_ids = [run.id for run in runs]
    stored = sql.select(RunReview, "run_id, release, routes", project_id, "run_id", run_ids)
    before: dict[str, tuple[Shares, str]] = {key: (SHARES.decode(routes), release) for key, release, routes in stored}
    counts = {run.id: Counter(map(route_of, run.lineage.packets.values() if run.lineage else ())) for run in runs}
    traffic = Traffic(project_id)
    traffic.load(set[str]().union(*counts.values(), *(shares for shares, _ in before.values())))
    problems = ProblemSet(project_id, traffic, before, now)
    found = {run.id: list(sightings(run.lineage)) if run.lineage else [] for run in runs}
    problems.load(chain(*found.values()))
    rows = []
    for run in runs:
        shares = traffic.recount(*before.get(run.id, ({}, "")), counts[run.id], run.release)
        problems.recount(run.id, run.release, shares, found[run.id], run.quiet)
        if run.lineage:
            summary = summarize(run.lineage)
            texts = _encode(summary).decode(), _encode(shares).decode()
            rows.append((project_id, run.id, run.release, summary.broken_by, *texts))
    sql.upsert(RunReview, "run_id", "release, broken_by, summary, routes", rows)
    sql.delete(RunReview, project_id, "run_id", [run.id for run in runs if not run.lineage])
    sql.delete(PendingRun, project_id, "run_id", run_ids)
    traffic.save(now)
    return problems
