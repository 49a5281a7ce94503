"""GET /api/v1/escalations/{id}?wait=N, without Django.

Ten thousand agents poll again some hundred times a second, and middleware and routing would be most of the cost.
A poll that is spelt in any other way goes to the route, which waits in the same manner.
"""

import asyncio
import re
import time
from functools import lru_cache
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host
from ninja.errors import AuthenticationError

from dashboard.api.auth import bearer
from dashboard.api.errors import respond_to
from dashboard.api.waiting import known_tokens, wait_for_view
from dashboard.links import decoded, routable
from dashboard.operations.middleware import observe
from dashboard.server.direct_replies import send_body, send_response
from dashboard.server.threads import blocking
from handoffs.actions.tokens import digest_of, find_token
from handoffs.protocol.json_values import dump

LONGEST_WAIT = 60

_ROUTE = "/api/v1/escalations/<id:escalation_id>"
_PATH = re.compile(rb"/api/v1/escalations/([^/]+)")
_QUERY = re.compile(rb"wait=(\d{1,9}(?:\.\d+)?)")


class Poll(NamedTuple):
    escalation_id: str
    seconds: float
    secret: str


def usual_poll(scope: dict[str, Any]) -> Poll | None:
    query = _QUERY.fullmatch(scope["query_string"])
    if not query or scope.get("method") != "GET" or not (path := _PATH.fullmatch(scope["raw_path"])):
        return None
    headers = dict(scope["headers"])
    if len(headers) < len(scope["headers"]) or not _is_allowed(headers.get(b"host", b"")):
        return None
    secret = bearer(headers.get(b"authorization", b"").decode("latin-1"))
    return Poll(decoded(routable(path[1])), min(float(query[1]), LONGEST_WAIT), secret) if secret else None


@lru_cache(maxsize=16)
def _is_allowed(host: bytes) -> bool:
    domain, _ = split_domain_port(host.decode("latin-1"))
    return bool(domain) and validate_host(domain, settings.ALLOWED_HOSTS)


async def answer(poll: Poll, receive: Any, send: Any) -> None:
    started, token, task = time.monotonic(), None, asyncio.current_task()
    assert task
    listening = asyncio.create_task(_cancel_on_hang_up(task, receive))
    try:
        token = known_tokens.get(digest_of(poll.secret)) or await blocking(find_token, poll.secret)
        if token is None:
            raise AuthenticationError
        view = await wait_for_view(token, poll.escalation_id, poll.seconds)
    except Exception as problem:
        response = respond_to(HttpRequest(), problem)
        status, sending = response.status_code, send_response(response, send)
    else:
        status, sending = 200, send_body(dump(view).encode(), send)
    finally:
        listening.cancel()
    await sending
    observe("GET", _ROUTE, status, started, token)


async def _cancel_on_hang_up(task: asyncio.Task[Any], receive: Any) -> None:
    """A decision must not count as collected by an agent that has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass
    task.cancel()
