"""Servers that share PostgreSQL tell each other what waits in them, so that none fires a deadline which another met."""

import uuid
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Q
from django.db.models.functions import Now

from dashboard.operations.models import SharedArrival
from handoffs.actions.deadlines import earliest_arrivals, sweep_deadlines
from handoffs.protocol.timestamps import MILLISECOND

PERIOD = 0.1
_WORTH_TELLING = 100 * MILLISECOND
_TIME_TO_TELL = 350 * MILLISECOND
_SILENCE = timedelta(seconds=5)

_server = uuid.uuid4().hex
_has_told = False


def share_arrivals(now: int) -> bool:
    global _has_told
    waiting = earliest_arrivals(now - _WORTH_TELLING) if connection.vendor == "postgresql" else {}
    if waiting or _has_told:
        with transaction.atomic():
            SharedArrival.objects.filter(Q(server=_server) | Q(seen__lt=Now() - _SILENCE)).delete()
            SharedArrival.objects.bulk_create(
                SharedArrival(server=_server, project_id=each, at=at, seen=Now()) for each, at in waiting.items()
            )
        _has_told = bool(waiting)
    return False


def fire_deadlines(now: int) -> bool:
    if connection.vendor != "postgresql":
        return sweep_deadlines(now)
    others = SharedArrival.objects.filter(seen__gt=Now() - _SILENCE).exclude(server=_server)
    return sweep_deadlines(now - _TIME_TO_TELL, others.values_list("project_id", "at"))
