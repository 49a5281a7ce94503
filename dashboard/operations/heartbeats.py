"""Whether a worker is alive."""

from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now

from dashboard.operations.models import Pulse

PERIOD = 3
_SILENCE = timedelta(seconds=15)


def note_worker(now: int) -> bool:
    """Run as a task, so that it vouches for the beat, the broker and the worker at once."""
    note_pulse("worker")
    # For a container's health check, which asks about this worker and not about any.
    (settings.TRANSOM_DATA_DIR / "worker-alive").touch()
    return False


def worker_is_alive() -> bool:
    return bool(settings.REDIS_URL) and Pulse.objects.filter(name="worker", seen__gt=Now() - _SILENCE).exists()


def note_pulse(name: str, ballast: bytes = b"") -> None:
    heartbeat = Pulse(name=name, seen=Now(), ballast=ballast)
    Pulse.objects.bulk_create(
        [heartbeat], update_conflicts=True, unique_fields=["name"], update_fields=["seen", "ballast"]
    )
