"""GET /api/v1/escalations/{id}?wait=N, without Django and without a task.

Ten thousand agents poll again some hundred times a second, and middleware and routing would be most of the cost.
A poll that is spelt in any other way goes to the route, which waits in the same manner.
"""

import asyncio
import re
import time
from collections.abc import Callable
from functools import lru_cache

from django.conf import settings
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host
from ninja.errors import AuthenticationError

from dashboard.api.answers import Answer
from dashboard.api.auth import bearer
from dashboard.api.errors import respond_to
from dashboard.api.waiting import Waiter, known_tokens
from dashboard.links import decoded, routable
from dashboard.operations.middleware import observe
from dashboard.server.direct_replies import Reply
from dashboard.server.threads import blocking
from handoffs.actions.tokens import digest_of, find_token
from handoffs.models import Token
from handoffs.protocol.json_values import dump

LONGEST_WAIT = 60

_ROUTE = "/api/v1/escalations/<id:escalation_id>"
_TARGET = re.compile(rb"/api/v1/escalations/([^/?]+)\?wait=(\d{1,9}(?:\.\d+)?)")
_JSON = (("Content-Type", "application/json"),)


def begin_if_usual(target: bytes, headers: dict[bytes, bytes], reply: Reply) -> Callable[[], None] | None:
    if not (parts := _TARGET.fullmatch(target)) or not _is_allowed(headers.get(b"host", b"")):
        return None
    if not (secret := bearer(headers.get(b"authorization", b"").decode("latin-1"))):
        return None
    escalation_id = decoded(routable(parts[1])) if b"%" in parts[1] else parts[1].decode()
    return _Poll(escalation_id, min(float(parts[2]), LONGEST_WAIT), secret, reply).close


@lru_cache(maxsize=16)
def _is_allowed(host: bytes) -> bool:
    domain, _ = split_domain_port(host.decode("latin-1"))
    return bool(domain) and validate_host(domain, settings.ALLOWED_HOSTS)


class _Poll:
    def __init__(self, escalation_id: str, seconds: float, secret: str, reply: Reply) -> None:
        self._escalation_id, self._seconds, self._reply = escalation_id, seconds, reply
        self._started = time.monotonic()
        self._waiter: Waiter | None = None
        self._next: asyncio.Task[None] | asyncio.Handle | None = None
        if token := known_tokens.get(digest_of(secret)):
            self._wait(token)
        else:
            self._next = asyncio.create_task(self._authenticate(secret))

    def close(self) -> None:
        """A decision must not count as collected by an agent that has gone."""
        if self._next:
            self._next.cancel()
        if self._waiter:
            self._waiter.close()
        self._next = self._waiter = None

    async def _authenticate(self, secret: str) -> None:
        try:
            if not (token := await blocking(find_token, secret)):
                raise AuthenticationError
        except Exception as problem:
            self._hear(problem)
        else:
            self._wait(token)

    def _wait(self, token: Token) -> None:
        self._waiter = Waiter(token, self._hear, lasting=False)
        self._waiter.watch_for(self._escalation_id, self._seconds)

    def _hear(self, answer: Answer) -> None:
        # A reply starts the connection's next request, which must not run in the task that all waiters depend on.
        if not isinstance(self._next, asyncio.Handle):
            self._next = asyncio.get_running_loop().call_soon(self._answer, answer)

    def _answer(self, answer: Answer) -> None:
        token = self._waiter.token if self._waiter else None
        self.close()
        if isinstance(answer, Exception):
            response = respond_to(HttpRequest(), answer)
            status = response.status_code
            self._reply(status, response.items(), response.content)
        else:
            status = 200
            self._reply(status, _JSON, dump(answer).encode())
        observe("GET", _ROUTE, status, self._started, token)
