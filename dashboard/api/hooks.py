"""Claude Code's hooks."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from dashboard.api import replies
from dashboard.api.auth import AsyncBearerToken, caller
from dashboard.api.errors import reply
from dashboard.api.requests import Id, body_bytes, documented_body
from dashboard.api.waiting import wait_for_view
from dashboard.server.threads import blocking
from handoffs.actions.tokens import sender_of
from handoffs.formats import claude_code, request_bodies
from handoffs.ingest.imports.hooks import take_hook, withdraw
from handoffs.ingest.submit import limits
from handoffs.models import Role, Token
from handoffs.protocol.json_values import DECODER, Json, dump
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable

router = Router(tags=["Imports"])

_MARGIN_SECONDS = 5
_THREADS = ThreadPoolExecutor(12, "hooks")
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
    expires_ms = int((timeout + _MARGIN_SECONDS) * 1000)
    hook, escalation_id = await blocking(_take, request, token, runId, expires_ms, threads=_THREADS)
    if escalation_id is None:
        return reply({})
    view = None
    try:
        view = await wait_for_view(token, escalation_id, until - time.monotonic(), collects=True)
    finally:
        # Also when Claude Code hangs up: nobody should be asked a question whose answer has nowhere to go.
        if view is None or view["state"] == "open":
            withdrawal = blocking(withdraw, token.project_id, escalation_id, sender_of(token), threads=_THREADS)
            await asyncio.shield(withdrawal)
    if view["state"] == "open":
        # A decision may have come before the withdrawal.
        view = await wait_for_view(token, escalation_id, 0, collects=True)
    return reply(await blocking(_answer, token, view, hook, runId, threads=_THREADS))


def _take(request: HttpRequest, token: Token, run_id: str | None, expires_ms: int) -> tuple[str, str | None]:
    """The hook is kept as text while it waits, which can be a 25th of its size as objects."""
    hook = request_bodies.parse_item(body_bytes(request), limits())
    request.close()
    escalation_id = take_hook(token.project_id, hook, sender_of(token), run_id, expires_ms)
    return dump(hook) if escalation_id else "", escalation_id


def _answer(token: Token, view: Json, hook_text: str, run_id: str | None) -> Json:
    hook = DECODER.decode(hook_text)
    answer = claude_code.answer(view, hook)
    if replied := claude_code.reply_as_hook(hook, view["escalationId"], answer):
        # The decision must reach Claude Code even if it cannot be noted.
        with suppress(Refused, Unavailable):
            take_hook(token.project_id, replied, sender_of(token), run_id, 0)
    return answer
