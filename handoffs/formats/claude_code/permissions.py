"""A request for permission: the escalation that it raises, and the reply that a decision makes."""

from typing import Any

from handoffs.formats.claude_code.entries import Asked, gist
from handoffs.formats.lenient_json import fields, objects
from handoffs.protocol.json_values import Json, brief

PLAN, QUESTION = "ExitPlanMode", "AskUserQuestion"
"""Tools whose whole work is to ask a person. A request for either has its name as the title of its schema."""

_LONGEST_REASON = 10_000
"""Claude Code's own limit on what a hook says."""


def request_details(asked: Asked, actor: str) -> Json:
    given, schema = fields(asked.input), {"type": "object"}
    details: Json = {"proposal": asked.input, "expiresInMs": asked.expires_ms}
    if asked.tool == PLAN and isinstance(given.get("plan"), str):
        shape = {"title": PLAN, "properties": {"plan": {"type": "string"}}, "required": ["plan"]}
        return details | {"question": f"May {actor} go ahead with this plan?", "proposalSchema": schema | shape}
    if asked.tool == QUESTION and (questions := questions_in(given)):
        answers = schema | {"required": questions, "additionalProperties": {"type": "string", "pattern": r"\S"}}
        shape = {"title": QUESTION, "properties": {"answers": answers}, "required": ["questions", "answers"]}
        # The answers are an edit, so that they pass the approval rules. A bare approval would answer nothing.
        details |= {"proposalSchema": schema | shape, "allow": ["edit", "reject", "respond"]}
        return details | {"question": brief(" ".join(questions), 2000)}
    about = gist(given)
    question = f"May {actor} use {asked.tool}?" + (f" {brief(about, 300)}" if about else "")
    return details | {"question": question, "proposalSchema": schema}


def questions_in(given: Any) -> list[str]:
    """Their texts, which are the keys of the answers. None at all unless each has one of its own."""
    texts = [each.get("question") for each in objects(fields(given).get("questions"))]
    usable = [each for each in texts if isinstance(each, str)]
    return usable if len(set(usable)) == len(texts) else []


def answer(escalation: Json, hook: Json) -> Json:
    """The reply for a settled escalation's view. It is empty, which is no opinion, unless a person decided."""
    decided = escalation["decision"]
    if decided is None:
        return {}
    decision: Json = {"behavior": "allow"}
    if decided["decision"] == "edit":
        decision["updatedInput"] = _edited(hook, escalation["proposal"], decided["proposal"])
    elif decided["decision"] != "approve":
        decision = {"behavior": "deny", "message": brief(decided["note"], _LONGEST_REASON)}
    elif hook.get("tool_name") in (PLAN, QUESTION):
        # Without an input, Claude Code takes these for unanswered. The stored one may be redacted.
        decision["updatedInput"] = fields(hook.get("tool_input"))
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


def _edited(hook: Json, stored: Any, edit: Any) -> Any:
    """Answers go under the questions as they were asked, which redaction may have changed since."""
    given, shown = hook.get("tool_input"), questions_in(stored)
    if hook.get("tool_name") != QUESTION or not shown or fields(edit).get("questions") != stored["questions"]:
        return edit
    asked = dict(zip(shown, questions_in(given), strict=False))
    answers = {asked.get(question, question): said for question, said in fields(edit.get("answers")).items()}
    return edit | {"questions": fields(given).get("questions"), "answers": answers}
