"""The threads of a serving process: the writer, and the jobs that repeat."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connection

from handoffs import clock
from handoffs.deadlines import sweep_deadlines
from handoffs.store.writer import writer

logger = logging.getLogger(__name__)

Job = Callable[[int], bool]
"""Takes the time, and returns whether there is more to do at once."""

JOBS: list[tuple[Job, float]] = [(sweep_deadlines, 0.2)]


@contextmanager
def running() -> Iterator[None]:
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(job, pause, stopping), name=job.__name__, daemon=True)
        for job, pause in JOBS
    ]
    writer.start()
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join(5)
        writer.stop()


def _repeat(job: Job, pause: float, stopping: threading.Event) -> None:
    wait = 0.0
    while not stopping.wait(wait):
        try:
            wait = 0 if job(clock.now()) else pause
        except Exception:
            logger.exception("%s failed", job.__name__)
            connection.close()
            wait = max(pause, 1)
    connection.close()
