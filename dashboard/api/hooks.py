"""Claude Code's hooks."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from dashboard.api import replies
from dashboard.api.auth import AsyncBearerToken, caller, escalation_for
from dashboard.api.errors import reply
from dashboard.api.requests import Id, body_json, documented_body
from dashboard.live.base_socket import RECHECK_SECONDS
from dashboard.server.threads import blocking
from handoffs import wakeups
from handoffs.actions import escalations
from handoffs.actions.tokens import sender_of
from handoffs.formats import claude_code
from handoffs.ingest.imports.hooks import take_hook, withdraw
from handoffs.models import Role, Token
from handoffs.protocol.json_values import Json
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable

router = Router(tags=["Imports"])

_MARGIN_SECONDS = 5
_HOOK = {
    "type": "object",
    "required": ["session_id", "hook_event_name"],
    "properties": {"session_id": {"type": "string"}, "hook_event_name": {"type": "string"}},
}


class HookReply(BaseModel):
    hookSpecificOutput: dict[str, Any] | None = Field(None, description="Only when a person has decided")


@router.post(
    "/hooks/claude-code",
    auth=AsyncBearerToken(),
    response={**replies.errors(400, 403, 413), 200: HookReply},
    openapi_extra=documented_body(_HOOK),
)
async def claude_code_hook(
    request: HttpRequest, runId: Id | None = None, timeout: Annotated[float, Field(gt=0, le=86_400)] = 600
) -> HttpResponse:
    """Takes any HTTP hook. A PermissionRequest waits for a person until just before `timeout`, the hook's own."""
    token = caller(request, Role.AGENT)
    until = time.monotonic() + timeout - min(_MARGIN_SECONDS, timeout / 4)
    # It expires only if this process dies before it can withdraw it.
    hook, escalation_id = await blocking(_take, request, token, runId, int((timeout + _MARGIN_SECONDS) * 1000))
    if escalation_id is None:
        return reply({})
    try:
        with wakeups.Watch([wakeups.escalation_topic(token.project_id, escalation_id)]) as watch:
            while time.monotonic() < until and await blocking(_is_open, token, escalation_id):
                await watch.wait(min(RECHECK_SECONDS, until - time.monotonic()))
    finally:
        # Also when Claude Code hangs up: nobody should be asked a question whose answer has nowhere to go.
        await asyncio.shield(blocking(withdraw, token.project_id, escalation_id, sender_of(token)))
    return reply(await blocking(_collect, token, escalation_id, hook, runId))


def _take(request: HttpRequest, token: Token, run_id: str | None, expires_ms: int) -> tuple[Json, str | None]:
    hook = body_json(request)
    return hook, take_hook(token.project_id, hook, sender_of(token), run_id, expires_ms)


def _is_open(token: Token, escalation_id: str) -> bool:
    return escalation_for(token, escalation_id).state == "open"


def _collect(token: Token, escalation_id: str, hook: Json, run_id: str | None) -> Json:
    escalation = escalation_for(token, escalation_id)
    escalations.collect(token.project_id, [escalation], sender_of(token))
    answer = claude_code.answer(escalations.views(token.project_id, [escalation])[0], hook)
    if replied := claude_code.reply_as_hook(hook, escalation_id, answer):
        # The decision must reach Claude Code even if it cannot be noted.
        with suppress(Refused, Unavailable):
            take_hook(token.project_id, replied, sender_of(token), run_id, 0)
    return answer
