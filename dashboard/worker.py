"""Celery. Tasks carry no data and keep no results: the work is in the database, so Redis may forget everything."""

import threading

from celery import Celery, beat, signals
from django.conf import settings

from dashboard.imports.staged import run_staged
from dashboard.jobs.schedule import CHORES, Job, attempt
from dashboard.operations import heartbeats
from dashboard.server.redis_relay import namespace

_JOBS = {
    job.__name__: (job, pause) for job, pause in [*CHORES, (run_staged, 1), (heartbeats.note_worker, heartbeats.PERIOD)]
}
_running = {name: threading.Lock() for name in _JOBS}
_stopping = threading.Event()

# Without Django's fix-up, which is made for forked children and would close the pool that these threads share.
app = Celery("transom", broker=settings.REDIS_URL, fixups=[])
app.conf.update(
    broker_transport_options={"global_keyprefix": namespace(), "socket_timeout": 10, "socket_connect_timeout": 5},
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    beat_schedule={
        name: {"task": "transom.job", "args": [name], "schedule": pause, "options": {"expires": pause + 10}}
        for name, (_, pause) in _JOBS.items()
    },
)


@app.task(name="transom.job")  # type: ignore[untyped-decorator]
def run_job(name: str) -> None:
    # One thread for a job, so that a slow one cannot take the threads of the others.
    if name in _JOBS and _running[name].acquire(blocking=False):
        job: Job = _JOBS[name][0]
        try:
            while attempt(job) and not _stopping.is_set():
                pass
        finally:
            _running[name].release()


def work() -> None:
    """Returns after SIGINT or SIGTERM, once the jobs in hand have ended."""
    # Any receiver of this signal keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_shutting_down.connect(lambda **_: _stopping.set(), weak=False)
    # Every worker has its own beat, so none is special. A job that is asked for twice finds nothing to do.
    beat.EmbeddedService(app, thread=True, scheduler_cls=beat.Scheduler).start()
    app.Worker(
        pool_cls="threads",
        concurrency=len(_JOBS) + 1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
