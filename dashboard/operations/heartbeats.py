"""Whether a worker is alive, and whether events can be stored."""

import os
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from dashboard.operations.models import Pulse
from handoffs.store.writer import writer

PERIOD = 3
_SILENCE = timedelta(seconds=15)
_PROOF_SECONDS = 1
_BALLAST_BYTES = 256 * 1024

_probing = threading.Lock()
_proved_at = _failed_at = float("-inf")


def note_worker(now: int) -> bool:
    """Run as a task, so that it vouches for the beat, the broker and the worker at once."""
    _note("worker")
    # For a container's health check, which asks about this worker and not about any.
    (settings.TRANSOM_DATA_DIR / "worker-alive").touch()
    return False


def worker_is_alive() -> bool:
    return bool(settings.REDIS_URL) and Pulse.objects.filter(name="worker", seen__gt=Now() - _SILENCE).exists()


def prove_writable() -> None:
    """Raises what the database does. Anyone may ask, so it writes once a second at most, and not under traffic."""
    global _proved_at, _failed_at
    Pulse.objects.exists()
    with _probing:
        proved, failed = max(_proved_at, writer.totals.stored_at), max(_failed_at, writer.totals.failed_at)
        if proved > max(failed, time.monotonic() - _PROOF_SECONDS):
            return
        started = time.monotonic()
        try:
            # A full disk may still have room for one small row, but not for a batch of events.
            if failed > proved:
                _note("health", os.urandom(_BALLAST_BYTES))
            _note("health")
        except Exception:
            _failed_at = time.monotonic()
            raise
        _proved_at = started


def _note(name: str, ballast: bytes = b"") -> None:
    heartbeat = Pulse(name=name, seen=Now(), ballast=ballast)
    Pulse.objects.bulk_create(
        [heartbeat], update_conflicts=True, unique_fields=["name"], update_fields=["seen", "ballast"]
    )
