"""Where a rule may guard less than its author thinks."""

from collections.abc import Iterator

from dashboard.accounts.members import possible_deciders
from handoffs.models import PRESENCE, EscalationRow, PacketRow, PresenceRow, Project, Role
from handoffs.protocol.approval_rules import EVERYONE, ApprovalRule
from handoffs.store.placements import placements

_RECENT = 2_000


def known_names(project: Project) -> set[str]:
    """The agents and rooms of recent runs, and those that a person has named."""
    placed = placements(project.pk)
    names: set[str | None] = {*placed, *placed.values(), *project.tokens.values_list("agent", flat=True)}
    packets = PacketRow.objects.filter(project=project, received__isnull=False).order_by("-received")
    names.update(name for route in packets.values_list("source", "target")[:_RECENT] for name in route)
    asked = EscalationRow.objects.filter(project=project).order_by("-raised_seq")
    names.update(asked.values_list("asker", flat=True)[:_RECENT])
    present = PresenceRow.objects.filter(project=project).order_by("-pk")
    for presence in map(PRESENCE.decode, present.values_list("state", flat=True)[:_RECENT]):
        names.update([presence.agent, *presence.rooms])
    return {name for name in names if name}


def cautions(project: Project, rule: ApprovalRule, known: set[str]) -> Iterator[str]:
    tokens = list(project.tokens.filter(revoked_at=None))
    if rule.asked_by != EVERYONE:
        if rule.asked_by not in known:
            yield f"No agent or room of recent runs is named {rule.asked_by}. Names are matched exactly, capitals too."
        shared = [each.name for each in tokens if each.role == Role.AGENT and not each.agent]
        evasion = f"can ask under any name, and so get round a rule for {rule.asked_by}"
        if shared:
            more = f" and {len(shared) - 3} more" if len(shared) > 3 else ""
            yield f"A token that is not bound to one agent {evasion}. Not bound: {', '.join(shared[:3])}{more}."
        elif not any(each.agent == rule.asked_by for each in tokens):
            yield f"No token is bound to {rule.asked_by}. An agent picks its own room, and an unbound token {evasion}."
    if rule.unless is not None and not rule.binds({}):
        yield "An empty proposal fits its schema, so a missing or misspelt field is let through. Make it required."
    properties = rule.unless.get("properties", {}) if isinstance(rule.unless, dict) else {}
    for name, part in properties.items():
        if isinstance(part, dict) and part.keys() & {"maximum", "exclusiveMaximum"} and "type" not in part:
            yield f"Its schema gives {name} a limit and no type, so an amount that is written as text is let through."
    able = {user.username for user in possible_deciders(project)}
    if not rule.people_only:
        able |= {each.maker_name or f"token {each.name}" for each in tokens if Role(each.role).covers(Role.APPROVER)}
    if len(able) < rule.approvals:
        yield f"It needs {rule.approvals} approvers, and the project has {len(able)}. Nothing it binds can be approved."
