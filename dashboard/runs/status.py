"""A run's one state and one age, for the runs list and the run page alike."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from django.db.models import Count, F, Q

from handoffs.models import EventRow, PacketRow
from handoffs.protocol.runs import Run
from handoffs.protocol.timestamps import SECOND
from rooms.durations import roughly
from rooms.scene import Tone
from rooms.scene_builder import QUIET

_QUIET_AT_WORK = 5 * 60 * SECOND
_STALLED = Q(state__contains='"code":"stalled"')
_UNDER_WAY = Q(delivery__in=("awaiting", "acknowledged")) & ~_STALLED
_TRACED = Q(state__contains='"inferred":true,"basis":"')


@dataclass(frozen=True, slots=True)
class Status:
    word: str
    tone: Tone
    since: int | None = None
    """The moment from which its age counts up."""
    took: str = ""


def statuses(project_id: int, runs: Iterable[Run], broken: Container[str], now: int) -> dict[str, Status]:
    """By run id. `broken` has the ids of those with a break that they did not recover from."""
    by_id = {run.id: run for run in runs}
    unended = [run.id for run in by_id.values() if not (run.finished or run.waiting)]
    packets = PacketRow.objects.filter(project_id=project_id, run_id__in=unended, unfinished=True)
    counts = packets.values_list("run_id").annotate(
        under_way=Count("pk", _UNDER_WAY), traced=Count("pk", _UNDER_WAY & _TRACED), stalled=Count("pk", _STALLED)
    )
    work = {run_id: rest for run_id, *rest in counts}
    silent = [run.id for run in by_id.values() if run.never_ended and run.faulty]
    stalled = PacketRow.objects.filter(_STALLED, project_id=project_id, run_id__in=silent).values_list("run_id")
    work |= {run_id: [0, 0, count] for run_id, count in stalled.annotate(Count("pk"))}
    first = EventRow.objects.filter(project_id=project_id, seq__in=[by_id[run_id].first_seq for run_id in unended])
    delays = dict(first.values_list("run_id", F("received") - F("at")))
    return {
        key: _status(run, key in broken, now, delays.get(key), *work.get(key, (0, 0, 0))) for key, run in by_id.items()
    }


def _status(
    run: Run, is_broken: bool, now: int, first_delay: int | None, under_way: int, traced: int, stalled: int
) -> Status:
    began, last = run.started_at or run.updated, run.last_at or run.updated
    if run.waiting:
        return Status("waiting", Tone.WAITING)
    if run.cancelled:
        return Status("cancelled", Tone.WAITING)
    if run.never_ended and not stalled:
        return Status("never ended", Tone.WAITING)
    if run.finish and run.finished and not run.never_ended:
        took = "" if "untimed" in run.tags else roughly((run.finish.at - began) / SECOND)
        if run.failed or is_broken:
            return Status("failed" if run.failed else "finished with errors", Tone.FAILED, took=took)
        return Status("finished", Tone.DONE, took=took)
    if stalled and not under_way:
        return Status("stalled", Tone.FAILED)
    # Traced work stalls when its process falls silent, so until it does, it is running.
    if traced or now - run.updated < (_QUIET_AT_WORK if under_way else QUIET):
        # Ages count on Transom's clock. The event that arrived quickest shows best how far the sender's is behind.
        lag = run.updated - last if first_delay is None else min(first_delay, run.updated - last)
        return Status("running", Tone.WORKING, began + lag)
    return Status("quiet", Tone.WAITING, min(run.updated, last))
