"""The list of problems, and the page of one."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views.decorators.http import require_POST, require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from dashboard.problems.charts import chart_of
from dashboard.problems.evidence import Evidence
from dashboard.problems.markdown_report import as_markdown
from handoffs import clock
from handoffs.models import Learning, Role
from handoffs.problems.answers import CHOSEN_STATES, set_state
from handoffs.problems.models import Problem, State
from handoffs.problems.queries import backlog, problems_of
from handoffs.problems.reviewing import catch_up
from handoffs.protocol.json_values import clean

PAGE = 50
_ORDERS = {"": ("Latest", "-last_seen"), "count": ("Most often", "-count"), "new": ("Newest", "-first_seen")}


@project_page()
@require_safe
def problems_page(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    catch_up(viewer.project.pk)
    page = {"section": "problems", "live_url": live_url(viewer, "problems", request.GET)}
    return render_page(request, viewer, "problems/list.html", _list_context(viewer, request.GET) | page)


@live_page("problems")
def problems_fragments(viewer: Viewer, query: QueryDict) -> str:
    return render_to_string("problems/list_body.html", _list_context(viewer, query) | {"oob": True})


@project_page()
@require_safe
def problem_page(request: HttpRequest, viewer: Viewer, problem_id: str) -> HttpResponse:
    catch_up(viewer.project.pk)
    problem = _problem(viewer, problem_id)
    evidence = Evidence(viewer.project, problem)
    context = {
        "section": "problems",
        "problem": problem,
        "evidence": evidence,
        "chart": chart_of(problem, clock.now()),
        "ticket": as_markdown(evidence),
    }
    return render_page(request, viewer, "problems/problem.html", context)


@project_page(Role.APPROVER)
@require_POST
def change_state(request: HttpRequest, viewer: Viewer, problem_id: str) -> HttpResponse:
    problem = _problem(viewer, problem_id)
    if (state := request.POST.get("state")) in CHOSEN_STATES:
        set_state(viewer.project.pk, problem.problem_id, State(state), viewer.sender)
    return redirect(link("problem", viewer.project.name, problem_id))


def _problem(viewer: Viewer, problem_id: str) -> Problem:
    if problem := problems_of(viewer.project.pk).filter(problem_id=problem_id).first():
        return problem
    raise Http404("There is no such problem. Its handoffs may have recovered, or their runs been deleted.")


def _list_context(viewer: Viewer, query: QueryDict) -> dict[str, Any]:
    project, now = viewer.project, clock.now()
    state = next((each for each in State if each == query.get("state")), State.OPEN)
    order = asked if (asked := query.get("order", "")) in _ORDERS else ""
    search = clean(query.get("q", "")).strip()[:400]
    problems = problems_of(project.pk)
    counts = dict(problems.values_list("state").annotate(Count("pk")))
    # There are 1,000 at most, and a route is stored as JSON, so words are looked for here.
    found = problems.filter(state=state).order_by(_ORDERS[order][1], "-pk")
    matching = [each for each in found if _mentions(each, search)] if search else found
    page = Paginator(matching, PAGE).get_page(query.get("page"))

    def here(**changes: object) -> str:
        chosen = {"state": "" if state == State.OPEN else state, "order": order, "q": search}
        return link("problems", project.name, **chosen | changes)

    return {
        "viewer": viewer,
        "project": project,
        "state": state,
        "search": search,
        "order": order,
        "orders": [(key, label) for key, (label, _) in _ORDERS.items()],
        "tabs": [(each, counts.get(each, 0), here(state="" if each == State.OPEN else each)) for each in State],
        "rows": [(each, chart_of(each, now)) for each in page],
        "previous": page.has_previous() and here(page=page.previous_page_number()),
        "next": page.has_next() and here(page=page.next_page_number()),
        "backlog": backlog(project.pk),
        "learning": Learning.objects.filter(project=project).first() or Learning(),
    }


def _mentions(problem: Problem, search: str) -> bool:
    facts = (problem.title, problem.message, problem.source, problem.target, problem.code, problem.first_release)
    text = "\n".join(facts).casefold()
    return all(word in text for word in search.casefold().split())
