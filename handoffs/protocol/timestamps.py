"""Time. Inside Transom a moment is a whole number of microseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

MILLISECOND = 1_000
SECOND = 1_000_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
# A day short of what datetime holds, so that any time zone can show it.
_RANGE = range(-62_135_510_400 * SECOND, 253_402_214_400 * SECOND)


def from_datetime(when: datetime) -> int:
    return ((when if when.tzinfo else when.replace(tzinfo=UTC)) - _EPOCH) // _TICK


def to_datetime(moment: int) -> datetime:
    return _EPOCH + moment * _TICK


def iso(moment: int) -> str:
    second, fraction = divmod(moment, SECOND)
    return f"{_iso_second(second)}.{str(fraction).zfill(6)}Z" if fraction else f"{_iso_second(second)}Z"


@lru_cache(maxsize=256)
def _iso_second(second: int) -> str:
    return to_datetime(second * SECOND).isoformat()[:-6]


def parse(value: object) -> int:
    """ISO 8601 text, epoch seconds, or above 1e11 epoch milliseconds."""
    try:
        if isinstance(value, str):
            moment = from_datetime(datetime.fromisoformat(value.strip().upper()))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            moment = round(value * (MILLISECOND if value > 1e11 else SECOND))
        else:
            raise ValueError
        if moment not in _RANGE:
            raise ValueError
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 time, or seconds or milliseconds since 1970") from None
    return moment


def format_duration(duration: int) -> str:
    """A length of time as a person would say it."""
    seconds = duration / SECOND
    for unit, size, least in (("days", 86_400, 172_800), ("h", 3_600, 7_200), ("min", 60, 120), ("s", 1, 1)):
        if seconds >= least:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds * 1000:.0f} ms"
