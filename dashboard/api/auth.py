"""Who is calling the API, and the one way in which each kind of object is fetched for them."""

from django.http import HttpRequest
from ninja.security import HttpBearer

from dashboard.api.errors import missing
from dashboard.server.threads import blocking
from handoffs.actions.escalations import find_escalation
from handoffs.actions.tokens import find_token, sender_of
from handoffs.ingest.rate_limits import check_rate
from handoffs.models import Role, Token
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.packets import Packet
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import Snapshot, current_packet_id, snapshot, snapshot_of_packet


def bearer(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        return find_token(token.strip())


class AsyncBearerToken(HttpBearer):
    """For a route that waits, and must hold no database connection while it does."""

    async def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        return await blocking(find_token, token.strip())


def caller(request: HttpRequest, role: Role = Role.VIEWER) -> Token:
    token: Token = request.auth  # type: ignore[attr-defined]
    if not Role(token.role).covers(role):
        raise Refused("forbidden", f"This needs a token with the {role} role, and yours has the {token.role} role.")
    if role == Role.AGENT:
        check_rate(sender_of(token))
    return token


def run_for(token: Token, run_id: str, at: int | None = None) -> Snapshot:
    if found := snapshot(token.project, run_id, at):
        return found
    raise missing("run", run_id)


def packet_for(token: Token, packet_id: str) -> tuple[Snapshot, Packet]:
    """With its run. A packet that inference has replaced gives its successor."""
    current = current_packet_id(token.project, packet_id)
    if found := snapshot_of_packet(token.project, current):
        return found, found.packets[current]
    raise missing("packet", packet_id)


def escalation_for(token: Token, escalation_id: str) -> Escalation:
    if found := find_escalation(token.project_id, escalation_id):
        return found
    raise missing("escalation", escalation_id)
