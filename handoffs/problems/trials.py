"""Warnings that have broken nothing are on trial: the next handoffs show whether they are a change or merely rare."""

from handoffs.problems.models import News, Problem, State
from handoffs.problems.traffic import Totals, Traffic
from handoffs.protocol.routes import ENOUGH
from handoffs.protocol.timestamps import SECOND
from handoffs.store import routes
from handoffs.store.project_state import StoredProjectState

TRIAL_HANDOFFS = 200
MOST_OPEN_ON_TRIAL = 3
"""In a month. Any more are watched, and open only when confirmed."""

_MONTH = 30 * 86_400 * SECOND
_COMMON_SHARE = 0.1


def may_open_on_trial(project_id: int, now: int) -> bool:
    lately = Problem.objects.filter(project_id=project_id, opened_on_trial__gt=now - _MONTH)
    return lately.filter(breaks=0, frequent=False).count() < MOST_OPEN_ON_TRIAL


def end_trials(project_state: StoredProjectState, traffic: Traffic, now: int) -> None:
    problems = list(Problem.objects.filter(project_id=project_state.project_id, on_trial=True))
    traffic.load(each.route for each in problems)
    for problem in problems:
        totals = traffic[problem.route]
        since = totals.handoffs - problem.first_handoff
        if since < TRIAL_HANDOFFS and not _comes_and_goes(problem, totals):
            continue
        problem.on_trial = False
        if not problem.is_confirmed and problem.state in (State.OPEN, State.WATCHED):
            if problem.count >= since * _COMMON_SHARE and not _comes_and_goes(problem, totals):
                problem.frequent, problem.state = True, State.OPEN
                if problem.code != "handoff_loop" or problem.first_run > ENOUGH:
                    problem.news, problem.news_due = News.NEW, now
            else:
                _dismiss(project_state, problem, since, now)
        problem.save()


def _comes_and_goes(problem: Problem, totals: Totals) -> bool:
    """A few long runs may all have a field by chance. If so little is known, the field's return settles it."""
    if problem.code != "unusual_payload" or problem.first_run > ENOUGH or problem.is_confirmed:
        return False
    return totals.runs - problem.first_run >= problem.occurrences.values("position").distinct().count()


def _dismiss(project_state: StoredProjectState, problem: Problem, since: int, now: int) -> None:
    if problem.code != "unusual_payload" or problem.path is None:
        problem.state = State.WATCHED
        return
    route = project_state.route(problem.route)
    route.accept(problem.path)
    routes.save(project_state.project_id, {problem.route: route}, some_are_new=False)
    problem.state, problem.changed_by = State.RESOLVED, "Transom"
    problem.changed_at, problem.changed_seq = now, project_state.last_seq
    share = f"{problem.count:,} of {since + 1:,} handoffs"
    problem.reason = f"It is merely rare: {share}, and none broke anything. The field is now optional."
