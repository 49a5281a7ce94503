"""Bearer tokens. Only a digest is stored; the secret has 256 random bits, so a fast hash is enough."""

import hashlib
import math
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from handoffs import wakeups
from handoffs.models import Project, Role, Token
from handoffs.protocol.events import Origin, Sender
from handoffs.store.writer import writer

_USE_PRECISION = timedelta(minutes=1)


def create_token(
    project: Project,
    role: Role,
    name: str,
    agent: str = "",
    *,
    maker: Sender | None = None,
    expires_in: timedelta | None = None,
) -> tuple[Token, str]:
    secret = f"trn_{secrets.token_hex(32)}"
    token = project.tokens.create(
        role=role,
        name=name,
        agent=agent,
        digest=digest_of(secret),
        hint=secret[:10],
        expires_at=timezone.now() + expires_in if expires_in else None,
        maker_id=maker.id if maker else "",
        maker_name=maker.name if maker else "",
    )
    return token, secret


def tokens_in_force() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())


def seconds_left(token: Token) -> float:
    return (token.expires_at - timezone.now()).total_seconds() if token.expires_at else math.inf


def find_token(secret: str) -> Token | None:
    token = tokens_in_force().select_related("project").filter(digest=digest_of(secret)).first()
    now = timezone.now()
    if token and (token.last_used_at is None or now - token.last_used_at > _USE_PRECISION):
        # Through the writer and not waited for, so that a read never queues for the database's write lock.
        used = Token.objects.filter(pk=token.pk)
        writer.submit(token.project_id, lambda _: used.update(last_used_at=now))
    return token


def revoke_token(token: Token) -> bool:
    """False if it was revoked already."""
    revoked = Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now())
    announce_access()
    return bool(revoked)


def announce_access() -> None:
    """Have every open socket check its access again, once the change is there for it to see."""
    transaction.on_commit(lambda: wakeups.announce([wakeups.ACCESS]))


def sender_of(token: Token, origin: Origin = "sender") -> Sender:
    return Sender(token.name, f"token:{token.digest[:12]}", origin, token.agent or None)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
