"""What people decide about problems and about what is usual."""

from django.dispatch import Signal

from handoffs import clock, wakeups
from handoffs.models import Learning
from handoffs.problems.models import Problem, State
from handoffs.problems.reviewing import READER_SECONDS, catch_up
from handoffs.protocol.events import Sender
from handoffs.protocol.payload_shapes import field_name
from handoffs.protocol.routes import Route, ends_of
from handoffs.store import routes
from handoffs.store.project_state import StoredProjectState
from handoffs.store.writer import write

answered = Signal()
"""Sent with `project_id`, `person`, `action`, `subject` and `detail` inside the transaction, for the audit."""

CHOSEN_STATES = {State.OPEN: "reopened problem", State.RESOLVED: "resolved problem", State.IGNORED: "ignored problem"}
"""The states that a person can choose, and what the audit calls that."""


def set_state(project_id: int, problem_id: str, state: State, person: Sender) -> None:
    def change(project_state: StoredProjectState) -> None:
        for problem in Problem.objects.filter(project_id=project_id, problem_id=problem_id).exclude(state=state):
            _change(project_state, problem, state, person, "")
            _tell(project_id, person, CHOSEN_STATES[state], problem.title, problem.route, f"Problem: {problem_id}")

    # Or a packet that came before would seem to have come after, and bring the problem back.
    catch_up(project_id, READER_SECONDS)
    write(project_id, change)
    wakeups.announce([wakeups.project_topic(project_id)])


def accept_as_normal(project_id: int, key: str, path: str | None, person: Sender) -> None:
    """The field is optional on the route from now on. With no path, the route's usual time is learned afresh."""

    def accept(project_state: StoredProjectState) -> None:
        route = project_state.route(key)
        if route == Route():
            return
        if path:
            route.accept(path)
        else:
            route.durations = []
        routes.save(project_id, {key: route}, some_are_new=False)
        reason = "This is normal: " + ("the field is now optional." if path else "the usual time is learned afresh.")
        _resolve(project_state, key, "unusual_payload" if path else "unusually_slow", path, person, reason)
        _tell(project_id, person, "accepted as normal", field_name(path) if path else "Slow work", key)

    catch_up(project_id, READER_SECONDS)
    write(project_id, accept)
    wakeups.announce([wakeups.project_topic(project_id)])


def learn_again(project_id: int, key: str, person: Sender) -> None:
    def forget(project_state: StoredProjectState) -> None:
        if project_state.route(key) == Route():
            return
        project_state.routes[key] = Route()
        routes.save(project_id, {key: project_state.routes[key]}, some_are_new=False)
        _tell(project_id, person, "restarted learning", " to ".join(ends_of(key)), key)

    write(project_id, forget)


def switch_learning(project_id: int, enabled: bool, person: Sender) -> None:
    def switch(project_state: StoredProjectState) -> None:
        learning, _ = Learning.objects.get_or_create(project_id=project_id)
        if learning.enabled != enabled:
            Learning.objects.filter(pk=learning.pk).update(enabled=enabled)
            action = f"switched learning {'on' if enabled else 'off'}"
            answered.send(Learning, project_id=project_id, person=person, action=action, subject="", detail="")

    write(project_id, switch)


def _resolve(
    project_state: StoredProjectState, key: str, code: str, path: str | None, person: Sender, reason: str
) -> None:
    problems = Problem.objects.filter(project_id=project_state.project_id, route=key, code=code, path=path)
    for problem in problems:
        _change(project_state, problem, State.RESOLVED, person, reason)


def _change(project_state: StoredProjectState, problem: Problem, state: State, person: Sender, reason: str) -> None:
    problem.state, problem.reason, problem.changed_by = state, reason, person.name
    problem.changed_at, problem.changed_seq = clock.now(), project_state.last_seq
    problem.returned, problem.on_trial, problem.announced = False, False, True
    problem.news, problem.news_due = "", None
    problem.save()


def _tell(project_id: int, person: Sender, action: str, subject: str, key: str, more: str = "") -> None:
    detail = f"Route: {' to '.join(ends_of(key))}\n{more}".strip()
    answered.send(Problem, project_id=project_id, person=person, action=action, subject=subject, detail=detail)
