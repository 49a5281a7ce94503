"""Telling PostgreSQL's planner of a project that has grown.

It takes a project that its statistics do not show for empty, and may then read all of it to find one row. Autovacuum
renews them only once a tenth of a table has changed, which beside a large project can take weeks.
"""

from django.apps import apps
from django.db import connection

from handoffs.models import Project, Row
from handoffs.store import sql

_LEAST_EVENTS, _GROWTH = 1_000, 4

_known_sizes: dict[int, int] = {}


def renew_statistics(now: int) -> bool:
    if connection.vendor != "postgresql":
        return False
    sizes = dict(Project.objects.filter(last_seq__gte=_LEAST_EVENTS).values_list("pk", "last_seq"))
    if any(size >= _known_sizes.get(project_id, 0) * _GROWTH for project_id, size in sizes.items()):
        for table in apps.get_models():
            if issubclass(table, Row):
                sql.analyze_projects(table)
        _known_sizes.update(sizes)
    return False
