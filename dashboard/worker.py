"""Celery. Tasks carry no data and keep no results: the work is in the database, so Redis may forget everything."""

import logging
import os
import ssl
import threading
from urllib.parse import parse_qsl, urlsplit

from celery import Celery, beat, signals
from django.conf import settings

from dashboard.imports.staged import run_staged
from dashboard.jobs.schedule import CHORES, Job, attempt
from dashboard.operations import heartbeats
from dashboard.server.redis_relay import namespace

logger = logging.getLogger(__name__)

_OVERRIDES = ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND")
_JOBS = {
    job.__name__: (job, pause) for job, pause in [*CHORES, (run_staged, 1), (heartbeats.note_worker, heartbeats.PERIOD)]
}
_running = {name: threading.Lock() for name in _JOBS}
_stopping = threading.Event()

# Without Django's fix-up, which is made for forked children and would close the pool that these threads share.
app = Celery("transom", broker=settings.REDIS_URL, fixups=[])
app.conf.update(
    broker_transport_options={"global_keyprefix": namespace(), "socket_timeout": 10, "socket_connect_timeout": 5},
    # Celery's default is to accept any certificate. Options in the URL take the place of this, as for the relay.
    broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if settings.REDIS_URL.startswith("rediss:") else None,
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


def check_settings() -> None:
    """Raises ValueError. Celery would let its own variables, which may be meant for another program, beat REDIS_URL."""
    for name in _OVERRIDES:
        if os.environ.pop(name, "") not in ("", settings.REDIS_URL):
            logger.warning("%s is ignored: the worker uses REDIS_URL.", name)
    # Celery takes a mistyped value for "none".
    wanted = dict(parse_qsl(urlsplit(settings.REDIS_URL).query)).get("ssl_cert_reqs", "required")
    if wanted not in ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE"):
        raise ValueError(f"ssl_cert_reqs in REDIS_URL must be required, optional or none, and is {wanted!r}.")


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
