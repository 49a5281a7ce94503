"""Counting each route's runs and handoffs, as the runs of one review come and go."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from handoffs.problems.models import RouteTraffic
from handoffs.store import sql

MOST_ROUTES = 2_000
MOST_RELEASES = 50


class Share(NamedTuple):
    """A run's part in a route."""

    handoffs: int
    position: int
    """It was the route's nth run."""


Shares = dict[str, Share]
SHARES = msgspec.json.Decoder(Shares)
RELEASES = msgspec.json.Decoder(dict[str, int])


@dataclass
class Totals:
    runs: int
    handoffs: int
    releases: dict[str, int]


class Traffic:
    def __init__(self, project_id: int) -> None:
        self._project_id = project_id
        self._routes: dict[str, Totals] = {}
        self._changed: set[str] = set()
        self._some_are_new = False

    def load(self, routes: Iterable[str]) -> None:
        unknown = set(routes).difference(self._routes)
        rows = sql.select(RouteTraffic, "route, runs, handoffs, releases", self._project_id, "route", unknown)
        stored = {route: Totals(runs, handoffs, RELEASES.decode(releases)) for route, runs, handoffs, releases in rows}
        self._some_are_new |= len(stored) < len(unknown)
        self._routes.update((route, stored.get(route) or Totals(0, 0, {})) for route in unknown)

    def __getitem__(self, route: str) -> Totals:
        if route not in self._routes:
            self.load([route])
        return self._routes[route]

    def recount(self, before: Shares, old_release: str, counts: Counter[str], release: str) -> Shares:
        """Replace what one run had added by what it adds now. It keeps its place on the routes that it was on."""
        shares = {}
        for route, handoffs in counts.items():
            totals, share = self[route], before.get(route)
            if share is None:
                totals.runs += 1
                share = Share(0, totals.runs)
            totals.handoffs += max(0, handoffs - share.handoffs)
            totals.releases[release] = totals.releases.get(release, 0) + handoffs
            shares[route] = Share(handoffs, share.position)
        for route, share in before.items():
            releases = self[route].releases
            releases[old_release] = releases.get(old_release, 0) - share.handoffs
            if releases[old_release] <= 0:
                del releases[old_release]
        self._changed.update(counts, before)
        return shares

    def save(self, now: int) -> None:
        rows = []
        for route in self._changed:
            totals = self._routes[route]
            releases = msgspec.json.encode(dict(list(totals.releases.items())[-MOST_RELEASES:])).decode()
            rows.append((self._project_id, route, totals.runs, totals.handoffs, releases, now))
        sql.upsert(RouteTraffic, "route", "runs, handoffs, releases, updated", rows)
        ours = RouteTraffic.objects.filter(project_id=self._project_id)
        if self._some_are_new and ours.count() > MOST_ROUTES:
            spare = ours.order_by("-runs", "-updated").values_list("route", flat=True)[MOST_ROUTES * 9 // 10 :]
            sql.delete(RouteTraffic, self._project_id, "route", list(spare))
