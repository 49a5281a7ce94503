"""Making and revoking tokens on someone's word, which the audit records."""

from datetime import timedelta

from django.db import transaction

from dashboard.accounts import audit
from handoffs.actions.tokens import create_token, revoke_token
from handoffs.models import Project, Role, Token
from handoffs.protocol.events import Sender


@transaction.atomic
def issue(
    project: Project,
    who: str,
    role: Role,
    name: str,
    agent: str = "",
    *,
    maker: Sender | None = None,
    expires_in: timedelta | None = None,
) -> str:
    """Returns the secret, which is not kept."""
    token, secret = create_token(project, role, name, agent, maker=maker, expires_in=expires_in)
    audit.note(project, who, "created token", name, _describe(token))
    return secret


@transaction.atomic
def revoke(token: Token, who: str) -> None:
    if revoke_token(token):
        audit.note(token.project, who, "revoked token", token.name, _describe(token))


def _describe(token: Token) -> str:
    speaks = f"\nSpeaks only as: {token.agent}" if token.agent else ""
    expires = f"\nExpires: {token.expires_at:%Y-%m-%dT%H:%M:%SZ}" if token.expires_at else ""
    return f"Role: {token.role}\nStarts with: {token.hint}{speaks}{expires}"
