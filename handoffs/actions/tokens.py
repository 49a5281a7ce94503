"""Bearer tokens. Only a digest is stored; the secret has 256 random bits, so a fast hash is enough."""

import hashlib
import math
import secrets
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from handoffs import wakeups
from handoffs.models import Project, Role, Token
from handoffs.protocol.events import Origin, Sender
from handoffs.store import sql
from handoffs.store.writer import writer

_USE_PRECISION = timedelta(minutes=1)
_IDS_IN_A_QUERY = 900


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
    if token:
        _note_use(token.project_id, [token])
    return token


def ended_among(project_id: int, in_use: Collection[Token]) -> set[int]:
    """The ids of those that have been revoked or have expired. The others count as used now."""
    rows = sql.select(Token, "id, revoked_at IS NULL", project_id, "id", [each.pk for each in in_use])
    standing = {pk for pk, is_standing in rows if is_standing}
    ended = {each.pk for each in in_use if each.pk not in standing or seconds_left(each) <= 0}
    _note_use(project_id, [each for each in in_use if each.pk not in ended])
    return ended


def _note_use(project_id: int, used: Collection[Token]) -> None:
    now = timezone.now()
    long_ago = now - _USE_PRECISION
    stale = [each for each in used if each.last_used_at is None or each.last_used_at < long_ago]
    for start in range(0, len(stale), _IDS_IN_A_QUERY):
        rows = Token.objects.filter(pk__in=[each.pk for each in stale[start : start + _IDS_IN_A_QUERY]])
        # Through the writer and not waited for, so that a read never queues for the database's write lock.
        writer.submit(project_id, partial(_set_last_use, rows, now))
    for each in stale:
        each.last_used_at = now


def _set_last_use(rows: QuerySet[Token], now: datetime, _: object) -> None:
    rows.update(last_used_at=now)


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
