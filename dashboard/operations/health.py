"""Whether events can be stored, answered within a second whatever the server is doing.

A probe reads and writes in a thread of its own. It may have to wait for the database, and those who ask do not.
"""

import asyncio
import math
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor

from django.db import Error as DatabaseError
from django.db import connection

from dashboard.operations.heartbeats import note_pulse
from dashboard.operations.models import Pulse
from handoffs.store.writer import release_connection, writer

_PROOF_SECONDS = 1
_TRUST_SECONDS = 5
_PATIENCE, _PATIENCE_WITH_PROOF = 0.6, 0.1
_BALLAST_BYTES = 256 * 1024
_ROOMY_POOL = 10


class _Probe:
    def __init__(self) -> None:
        self.proved_at = self.failed_at = self.started_at = -math.inf
        self._thread = ThreadPoolExecutor(1, "health")
        self._running: Future[bool] | None = None

    def start(self) -> Future[bool]:
        """Or join the one that is running."""
        if self._running is None or self._running.done():
            self.started_at = time.monotonic()
            self._running = self._thread.submit(self._run)
        return self._running

    def last(self) -> tuple[float, float]:
        """When a write last worked, and when one last failed."""
        return max(self.proved_at, writer.totals.stored_at), max(self.failed_at, writer.totals.failed_at)

    def is_proved_within(self, seconds: float) -> bool:
        proved, failed = self.last()
        return proved > max(failed, time.monotonic() - seconds)

    def _run(self) -> bool:
        # Twice, as the connection that was kept may date from before a restart of the database.
        for _ in range(2):
            try:
                self._prove()
            except DatabaseError:
                self.failed_at = time.monotonic()
                connection.close()
            else:
                # It keeps its connection if the pool can spare one, since requests may take all the others.
                if (pool := getattr(connection, "pool", None)) and pool.max_size < _ROOMY_POOL:
                    release_connection()
                return True
        return False

    def _prove(self) -> None:
        """Anyone may ask, so it writes once a second at most, and not under traffic."""
        Pulse.objects.exists()
        if not self.is_proved_within(_PROOF_SECONDS):
            started, (proved, failed) = time.monotonic(), self.last()
            # A full disk may still have room for one small row, but not for a batch of events.
            if failed > proved:
                note_pulse("health", os.urandom(_BALLAST_BYTES))
            note_pulse("health")
            self.proved_at = started


_probe = _Probe()


async def can_store() -> bool:
    asked_at, worked = time.monotonic(), time.process_time()
    result = asyncio.wrap_future(_probe.start())
    await asyncio.wait([result], timeout=_PATIENCE_WITH_PROOF if _probe.is_proved_within(_PROOF_SECONDS) else _PATIENCE)
    if result.done():
        return result.result()
    if _probe.is_proved_within(_TRUST_SECONDS):
        return True
    # A probe that is late because this process is at work is excused for a while. Otherwise the database hangs.
    now, (proved, failed) = time.monotonic(), _probe.last()
    is_busy = not writer.is_idle or time.process_time() - worked > (now - asked_at) / 5
    return is_busy and failed <= proved and now - _probe.started_at < _TRUST_SECONDS
