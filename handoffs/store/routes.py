"""Keeping what is usual on each route. It outlives the runs that taught it, so a rebuild leaves it alone."""

from collections.abc import Collection, Mapping

import msgspec

from handoffs import clock
from handoffs.models import ROUTE, RouteRow
from handoffs.protocol.routes import ENOUGH, Route
from handoffs.store import sql

MOST_ROUTES = 2_000


def load(project_id: int, keys: Collection[str]) -> dict[str, Route]:
    return {key: ROUTE.decode(state) for key, state in sql.select(RouteRow, "key, state", project_id, "key", keys)}


def save(project_id: int, routes: Mapping[str, Route], some_are_new: bool) -> None:
    now = clock.now()
    rows = [
        (project_id, key, route.handoffs >= ENOUGH, now, msgspec.json.encode(route).decode())
        for key, route in routes.items()
    ]
    sql.upsert(RouteRow, "key", "established, updated, state", rows)
    if some_are_new and (ours := RouteRow.objects.filter(project_id=project_id)).count() > MOST_ROUTES:
        # A tenth at a time, so that a flood of new names does not sort the table at every commit.
        spare = ours.order_by("-established", "-updated").values_list("key", flat=True)[MOST_ROUTES * 9 // 10 :]
        sql.delete(RouteRow, project_id, "key", list(spare))
