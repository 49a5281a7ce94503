"""Where a rule may guard less than its author thinks."""

from collections.abc import Iterator

from dashboard.accounts.members import possible_deciders
from handoffs.actions.tokens import tokens_in_force
from handoffs.models import Project, Role
from handoffs.protocol.approval_rules import EVERYONE, ApprovalRule
from handoffs.protocol.schema_keywords import subschemas
from rooms.known_names import KnownNames


def cautions(project: Project, rule: ApprovalRule, known: KnownNames) -> Iterator[str]:
    tokens = list(tokens_in_force().filter(project=project))
    if rule.asked_by != EVERYONE:
        if (warning := known.warning(rule.asked_by)) and not any(each.agent == rule.asked_by for each in tokens):
            yield warning
        shared = [each.name for each in tokens if each.role == Role.AGENT and not each.agent]
        evasion = f"can ask under any name, and so get round a rule for {rule.asked_by}"
        if shared:
            more = f" and {len(shared) - 3} more" if len(shared) > 3 else ""
            yield f"A token that is not bound to one agent {evasion}. Not bound: {', '.join(shared[:3])}{more}."
        elif not any(each.agent == rule.asked_by for each in tokens):
            yield f"No token is bound to {rule.asked_by}. An agent picks its own room, and an unbound token {evasion}."
    if rule.unless is not None and not rule.binds({}):
        yield "An empty proposal fits its schema, so a missing or misspelt field is let through. Make it required."
    yield from dict.fromkeys(_loose_limits(rule))
    able = {user.username for user in possible_deciders(project)}
    if not rule.people_only:
        able |= {each.maker_name or f"token {each.name}" for each in tokens if Role(each.role).covers(Role.APPROVER)}
    if len(able) < rule.approvals:
        yield f"It needs {rule.approvals} approvers, and the project has {len(able)}. Nothing it binds can be approved."


def _loose_limits(rule: ApprovalRule) -> Iterator[str]:
    """A limit holds only for a field that is there and is of the type that the limit is about, at every depth."""
    parts = [part for _, part in subschemas(rule.unless, "")]
    required = {name for part in parts for name in part.get("required", ())}
    binds_empty = rule.binds({})
    for name, field in (each for part in parts for each in part.get("properties", {}).items()):
        if not any(each.keys() & {"maximum", "exclusiveMaximum"} for _, each in subschemas(field, "")):
            continue
        if not field.keys() & {"type", "$ref", "allOf", "anyOf", "oneOf"}:
            yield f"Its schema gives {name} a limit and no type, so a value written as text or a list is let through."
        if binds_empty and name not in required:
            yield f"Its schema gives {name} a limit and does not require it, so a proposal without it is let through."
