"""Reading, in a few queries, what many waiting agents of one project are to be told."""

from collections.abc import Collection
from typing import NamedTuple

from ninja.errors import AuthenticationError

from dashboard.api.errors import missing
from handoffs.actions import escalations
from handoffs.actions.tokens import sender_of, tokens_in_force
from handoffs.models import ESCALATION, EscalationRow, Project, Token
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import Json
from handoffs.queries.escalation_views import EscalationViews
from handoffs.store import sql
from handoffs.store.writer import Unavailable

Answer = Json | Exception


class Question(NamedTuple):
    token: Token
    escalation_id: str
    patient: bool
    """Whether it goes unanswered while the escalation is open."""
    collects: bool


def read_answers(project: Project, questions: list[Question]) -> list[Answer | None]:
    """A decision is recorded as collected before its agent is given it."""
    in_force = set(tokens_in_force().filter(pk__in={each.token.pk for each in questions}).values_list("pk", flat=True))
    ids = {each.escalation_id for each in questions}
    rows = sql.select(EscalationRow, "escalation_id, raised_seq, status, state", project.pk, "escalation_id", ids)
    raised = {key: (status, state) for key, seq, status, state in rows if seq is not None}
    answers: list[Answer | None] = [None] * len(questions)
    found: dict[int, Escalation] = {}
    for index, (token, key, patient, _) in enumerate(questions):
        if token.pk not in in_force:
            answers[index] = AuthenticationError()
        elif key not in raised:
            answers[index] = missing("escalation", key)
        elif not patient or raised[key][0] != "open":
            found[index] = ESCALATION.decode(raised[key][1])
    collecting = [index for index, each in found.items() if each.decision and questions[index].collects]
    try:
        escalations.collect(project.pk, [(found[index], sender_of(questions[index].token)) for index in collecting])
    except Unavailable as error:
        for index in collecting:
            if not found[index].collected:
                answers[index] = error
                del found[index]
    for index, view in zip(found, EscalationViews(project).of_all(found.values()), strict=True):
        answers[index] = view
    return answers


def settled_or_gone(project_id: int, escalation_ids: Collection[str]) -> tuple[list[str], set[str]]:
    """Those of them that are settled, and those that do not exist."""
    rows = sql.select(EscalationRow, "escalation_id, raised_seq, status", project_id, "escalation_id", escalation_ids)
    statuses = {key: status for key, seq, status in rows if seq is not None}
    return [key for key, status in statuses.items() if status != "open"], set(escalation_ids) - statuses.keys()
