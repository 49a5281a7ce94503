"""The routes page, the packets behind each of its figures, and the download of training data."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Any, get_args

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.display.numbers import money, whole
from dashboard.figures import measures
from dashboard.figures.charts import Buckets
from dashboard.figures.downloads import training_response
from dashboard.figures.measures import MARKS, Measure, Spelling, latency, percent
from dashboard.figures.scope import PERIODS, Scope, figures_of
from dashboard.links import link
from handoffs import clock
from handoffs.models import RunRow
from handoffs.protocol.json_values import clean
from handoffs.protocol.usage import Usage
from handoffs.queries.figures.aggregates import RATIOS, Aggregate
from handoffs.queries.figures.samples import Route, Sample
from handoffs.queries.training import Format, training_lines

_ROUTES_A_PAGE, _SAMPLES_A_PAGE, _MOST_BREAKS, _MOST_TARGETS = 25, 100, 8, 200

MOST_LISTED = 10_000
"""A list holds only the latest so many unless asked for all, so that it stays quick however much is stored."""

_RANKED: dict[str, tuple[Callable[[Sample], float | None], Spelling]] = {
    "ack": (lambda each: each.ack_ms, latency),
    "completion": (lambda each: each.completion_ms, latency),
    "tokens": (lambda each: each.amount("tokens") if each.amount("runs_with_tokens") else None, whole),
    "cost": (lambda each: each.amount("cost") if each.amount("runs_with_cost") else None, money),
    "handoff_tokens": (lambda each: each.usage.tokens if each.usage else None, whole),
    "handoff_cost": (lambda each: each.usage.cost if each.usage else None, money),
    "unpriced": (lambda each: (each.usage.unpriced_calls or None) if each.usage else None, whole),
    "evidence_lost": (lambda each: each.amount("evidence_lost") or None, whole),
}
"""The lists that go by an amount, largest first. The others go by time."""


@project_page()
@require_safe
def routes(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    scope = Scope.read(viewer.project, request.GET, clock.now())
    context: dict[str, Any] = {
        "section": "routes",
        "scope": scope,
        "periods": [(key, label, scope.link(period=key)) for key, (label, _) in PERIODS.items()],
        "all_routes": scope.link(source=None, target=None),
    }
    with figures_of(viewer.project) as figures:
        aggregate = figures.aggregate(scope.since, None, scope.route)
        if period := aggregate.period:
            buckets = Buckets(*period, lambda start, end: figures.aggregate(scope.from_on(start), end, scope.route))
    if period:
        context |= _figures(scope, aggregate, buckets, request.GET.get("page"))
    else:
        context["has_runs"] = RunRow.objects.filter(project=viewer.project).exists()
    return render_page(request, viewer, "figures/routes.html", context)


@project_page()
@require_safe
def figure(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    scope, mark = Scope.read(viewer.project, request.GET, clock.now()), request.GET.get("of", "")
    if mark not in MARKS:
        raise Http404
    start, end, code = _number(request, "from"), _number(request, "to"), request.GET.get("code")
    since, until = (scope.since, None) if start is None or end is None else (scope.from_on(start), end)
    amount, spelling = _RANKED.get(mark, (lambda each: each.amount(mark) or None, whole))
    with figures_of(viewer.project) as figures:
        samples = chain.from_iterable(figures.latest(since, until, scope.route, None if mark in _RANKED else mark))
        listed = (each for each in samples if amount(each) is not None and (not code or each.fault == code))
        found = list(islice(listed, None if "uncapped" in request.GET else MOST_LISTED + 1))
        spelling = _marking_estimates(spelling, figures.aggregate(since, until, scope.route))
    is_cut = "uncapped" not in request.GET and len(found) > MOST_LISTED
    rows = [(each, amount(each)) for each in (found[:-1] if is_cut else found)]
    if mark in _RANKED:
        rows.sort(key=lambda row: (-(row[1] or 0), row[0].at))
    page = Paginator(rows, _SAMPLES_A_PAGE).get_page(request.GET.get("page"))
    context = {
        "section": "routes",
        "scope": scope,
        "title": MARKS[mark][0],
        "period": PERIODS[scope.period][0],
        "page": page,
        "rows": [(each, spelling(value)) for each, value in page],
        "ranked": mark in _RANKED,
        "narrowed": until is not None,
        "is_cut": is_cut,
        "code": clean(code or ""),
        "back": scope.link(),
    }
    return render_page(request, viewer, "figures/behind.html", context)


@project_page()
@require_safe
def training(request: HttpRequest, viewer: Viewer) -> HttpResponseBase:
    for kind in get_args(Format):
        if kind == request.GET.get("format", "sft"):
            run_id, target = (clean(request.GET.get(key, "")) or None for key in ("run", "target"))
            if any(training_lines(viewer.project.pk, kind, run_id, target)):
                return training_response(viewer.project.pk, kind, run_id, target)
            why = "a failure with its repair, or an edit" if kind == "preference" else "untainted work with a verdict"
            messages.warning(request, f"There is no {kind} data to download. It needs {why}, and none was found.")
            name = viewer.project.name
            return redirect(link("post-mortem", name, run_id) if run_id else link("routes", name))
    raise Http404


def _figures(scope: Scope, aggregate: Aggregate, buckets: Buckets, page_number: str | None) -> dict[str, Any]:
    by_route = aggregate.by_route()
    page = Paginator(list(by_route.items()), _ROUTES_A_PAGE).get_page(page_number)
    layer = measures.LAYER if scope.route else (*measures.LAYER, *measures.OF_RUNS)
    breaks = aggregate.first_breaks()[:_MOST_BREAKS]
    return {
        "buckets": buckets,
        "traffic": [
            *_traffic(scope, aggregate, buckets),
            *(_tile(scope, aggregate, buckets, each) for each in measures.RATES),
        ],
        "spend": _spend(scope, aggregate, buckets),
        "layer": [_tile(scope, aggregate, buckets, each) for each in layer],
        "page": page,
        "routes": [_route_row(scope, route, each) for route, each in page],
        "breaks": [
            (
                each,
                round(100 * each.runs / breaks[0].runs),
                scope.behind("first_breaks", code=each.code, **_ends(each.route)),
            )
            for each in breaks
        ],
        "decisions": [
            (label, count, percent(count / aggregate.sums["escalations"]), scope.behind(f"escalation_{key}"))
            for key, label in measures.DECISIONS.items()
            if (count := aggregate.sums[f"escalation_{key}"])
        ],
        "history": [
            (buckets.start(index), [text for text, _ in _cells(each)])
            for index, each in sorted(buckets.aggregates.items())
        ],
        "targets": sorted({target for _, target in by_route})[:_MOST_TARGETS],
    }


def _traffic(scope: Scope, aggregate: Aggregate, buckets: Buckets) -> list[dict[str, Any]]:
    sent, broken = scope.behind("sent"), scope.behind("broken")
    volume = {
        "title": "Handoffs",
        "meaning": "All that were sent, with the broken ones in red.",
        "value": whole(aggregate.sums["sent"]),
        "link": sent,
        "counts": [(f"{whole(aggregate.sums['broken'])} broken", broken)],
        "inner_tone": "failed",
        "chart": buckets.chart(
            lambda each: each.sums["sent"], whole, sent, lambda each: each.sums["broken"], "{} sent, {} broken"
        ),
    }
    return [
        volume,
        _latency_tile("Time to acknowledge", scope.behind("ack"), aggregate, buckets, Aggregate.ack_ms),
        _latency_tile("Time to complete", scope.behind("completion"), aggregate, buckets, Aggregate.completion_ms),
    ]


def _spend(scope: Scope, aggregate: Aggregate, buckets: Buckets) -> list[dict[str, Any]]:
    usage, by_tokens, by_cost = aggregate.usage, scope.behind("handoff_tokens"), scope.behind("handoff_cost")
    if usage == Usage():
        return []
    cost, unpriced = _marking_estimates(money, aggregate), usage.unpriced_calls
    left_out = f"plus {unpriced:,} unpriced call{'s' * (unpriced != 1)}"
    split = f"{whole(usage.input_tokens)} in, {whole(usage.output_tokens)} out"
    tokens_tile = {
        "title": "Tokens",
        "meaning": "Of every model call, and of results that state their own.",
        "value": whole(usage.tokens),
        "link": usage.tokens is not None and by_tokens,
        "counts": [] if None in (usage.input_tokens, usage.output_tokens) else [(split, by_tokens)],
        "chart": buckets.chart(lambda each: each.usage.tokens, whole, by_tokens),
    }
    cost_tile = {
        "title": "Cost",
        "meaning": "Estimated from list prices where none was stated." if usage.estimated else "As agents stated it.",
        "value": cost(usage.cost),
        "link": usage.cost is not None and by_cost,
        "counts": [(left_out, scope.behind("unpriced"))] if unpriced else [],
        "chart": buckets.chart(lambda each: each.usage.cost, cost, by_cost),
    }
    return [tokens_tile, cost_tile]


def _marking_estimates(spelling: Spelling, aggregate: Aggregate) -> Spelling:
    return partial(money, estimated=aggregate.usage.estimated) if spelling is money else spelling


def _latency_tile(
    title: str, link: str, aggregate: Aggregate, buckets: Buckets, read: Callable[[Aggregate, int], float | None]
) -> dict[str, Any]:
    known = read(aggregate, 50) is not None
    return {
        "title": title,
        "meaning": "The 95th percentile, with the median inside it.",
        "value": latency(read(aggregate, 50)),
        "link": known and link,
        "counts": [(f"95% within {latency(read(aggregate, 95))}", link)] if known else [],
        "chart": buckets.chart(
            lambda each: read(each, 95), latency, link, lambda each: read(each, 50), "median {1}, 95% within {0}"
        ),
    }


def _tile(scope: Scope, aggregate: Aggregate, buckets: Buckets, measure: Measure) -> dict[str, Any]:
    value, below, mark = aggregate.ratio(measure.ratio), RATIOS[measure.ratio][1], measure.of_interest
    link, counts, spelling = scope.behind(mark), [], _marking_estimates(measure.spelling, aggregate)
    if value is not None and below in MARKS:
        counts = [
            (f"{whole(aggregate.sums[mark])} {MARKS[mark][1]}", link),
            (f"of {whole(aggregate.sums[below])}", scope.behind(below)),
        ]
    elif value is not None:
        overall = spelling(aggregate.sums[f"all_{mark}"] / aggregate.sums[below])
        counts = [(f"{overall} with the other runs' spend", scope.behind("runs"))]
    return {
        "title": measure.title,
        "meaning": measure.meaning,
        "value": spelling(value),
        "link": value is not None and link,
        "counts": counts,
        "tone": measure.tone,
        "chart": buckets.chart(lambda each: each.ratio(measure.ratio), spelling, link),
    }


def _route_row(scope: Scope, route: Route, aggregate: Aggregate) -> dict[str, Any]:
    ends = _ends(route)
    return {
        **ends,
        "link": scope.link(**ends),
        "flaky": aggregate.flaky and percent(aggregate.flakiness),
        "worse_since": aggregate.worse_since,
        "broken": scope.behind("broken", **ends),
        "failing": aggregate.sums["broken"] and not aggregate.sums["sound"],
        "cells": [(text, mark and scope.behind(mark, **ends)) for text, mark in _cells(aggregate)],
    }


def _cells(aggregate: Aggregate) -> list[tuple[str, str | None]]:
    """A row of figures, each with the mark that lists what is behind it, if anything is."""
    times = [("ack", aggregate.ack_ms(each)) for each in (50, 95)]
    times += [("completion", aggregate.completion_ms(each)) for each in (50, 95)]
    rates = [(each.of_interest, aggregate.ratio(each.ratio)) for each in measures.RATES]
    usage = aggregate.usage
    return [
        (whole(aggregate.sums["sent"]), "sent"),
        *((latency(value), None if value is None else mark) for mark, value in times),
        *((percent(value), mark if value else None) for mark, value in rates),
        (whole(usage.tokens), None if usage.tokens is None else "handoff_tokens"),
        (money(usage.cost, usage.estimated), None if usage.cost is None else "handoff_cost"),
    ]


def _ends(route: Route | None) -> dict[str, Any]:
    return {"source": route[0], "target": route[1]} if route else {}


def _number(request: HttpRequest, key: str) -> int | None:
    try:
        return int(request.GET.get(key, ""))
    except ValueError:
        return None
