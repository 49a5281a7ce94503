"""Claude Code's plans and questions, which read better as text and as choices than as JSON.

Any agent can send a request of this shape, so whatever else the proposal holds is still shown.
"""

from dataclasses import dataclass
from typing import Any

from django.http import QueryDict
from django.utils.safestring import SafeString

from dashboard.display import json_exact
from handoffs.formats.claude_code import PLAN, QUESTION, questions_in
from handoffs.formats.lenient_json import fields, objects
from handoffs.protocol.json_values import Json, clean
from handoffs.protocol.refusals import Refused


@dataclass(frozen=True)
class Option:
    label: SafeString
    description: SafeString
    preview: SafeString


@dataclass(frozen=True)
class Question:
    header: SafeString
    text: SafeString
    options: list[Option]
    takes_several: bool
    answer: SafeString


@dataclass(frozen=True)
class Prompt:
    plan: SafeString | None
    questions: list[Question]
    rest: json_exact.Shown | None
    gist: str
    """For its row in a list."""


def prompt_of(schema: Any, proposal: Any) -> Prompt | None:
    """None for any other request, and for one that holds something which this form would not show."""
    tool, given = fields(schema).get("title"), fields(proposal)
    if tool == PLAN and isinstance(given.get("plan"), str):
        return Prompt(_prose(given["plan"]), [], _rest(given, "plan"), given["plan"])
    if tool != QUESTION or not (texts := questions_in(given)) or not all(map(_is_plain, given["questions"])):
        return None
    answers = given.get("answers", {})
    if not _holds_only(answers, *texts):
        return None
    questions = [
        Question(
            _prose(each.get("header", "")),
            _prose(each["question"]),
            [Option(*(_prose(e.get(key, "")) for key in ("label", "description", "preview"))) for e in each["options"]],
            each.get("multiSelect") is True,
            _prose(answers.get(each["question"], "")),
        )
        for each in given["questions"]
    ]
    labels = (" / ".join(option["label"] for option in each["options"]) for each in given["questions"])
    return Prompt(None, questions, _rest(given, "questions", "answers"), "; ".join(labels))


def with_answers(proposal: Json, form: QueryDict) -> Json:
    """Raises Refused if a question has no answer. Claude Code takes several choices as one text."""
    answers = {}
    for number, each in enumerate(objects(proposal["questions"])):
        chosen, own = form.getlist(f"choice-{number}"), clean(form.get(f"own-{number}", "")).strip()
        labels = [option["label"] for index, option in enumerate(each["options"]) if str(index) in chosen]
        said = [*labels, own] if own else labels
        if not said:
            raise Refused("invalid_decision", f"Choose or write an answer to: {each['question']}")
        answers[each["question"]] = ", ".join(said)
    return proposal | {"answers": answers}


def _is_plain(question: Any) -> bool:
    options = fields(question).get("options")
    texts = {key: value for key, value in fields(question).items() if key != "options" and type(value) is not bool}
    return (
        isinstance(options, list)
        and set(question) <= {"question", "header", "options", "multiSelect"}
        and _holds_only(texts, "question", "header")
        and type(question.get("header")) is not bool
        and all(_holds_only(each, "label", "description", "preview") and each.get("label") for each in options)
    )


def _holds_only(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in keys and isinstance(each, str) for key, each in value.items())


def _rest(proposal: Json, *shown: str) -> json_exact.Shown | None:
    rest = {key: value for key, value in proposal.items() if key not in shown}
    return json_exact.show(rest) if rest else None


def _prose(text: str) -> SafeString:
    return json_exact.prose(text, json_exact.WHOLE_CHARACTERS)
