"""Putting a question to a person, and waiting for what they decide."""

from __future__ import annotations

import dataclasses
import hashlib
import hmac
import json
from collections.abc import Awaitable, Callable, Sequence

from pydantic import BaseModel

from ._background import within
from ._encoding import copy, decode, encode, schema_of
from ._errors import EscalationExpired, EscalationRejected, EscalationWithdrawn
from ._fields import Choice, EscalateOptions, check_names, listed
from ._redaction import redacted, restored
from ._reporter import Reporter
from ._views import Decision

# A written answer to a proposal is not a yes, yet it would return as one does, so it is offered only on request.
_WITH_PROPOSAL: Sequence[Choice] = ("approve", "edit", "reject")
_WITHOUT_PROPOSAL: Sequence[Choice] = ("approve", "reject", "respond")


class Question:
    """Made in the caller's thread; `ask` and `wait` run in the background."""

    def __init__(self, reporter: Reporter, text: str, options: EscalateOptions) -> None:
        check_names(options, EscalateOptions.__annotations__)
        proposal, schema = options.get("proposal"), options.get("proposal_schema")
        if schema is None and (isinstance(proposal, BaseModel) or dataclasses.is_dataclass(proposal)):
            schema = type(proposal)
        self._reporter = reporter
        self.is_open = True
        self._timeout = options.get("timeout")
        self.allow = listed(options.get("allow", _WITHOUT_PROPOSAL if proposal is None else _WITH_PROPOSAL))
        self._original = decode(encode({"question": text, "proposal": proposal}))
        self._shown = copy(redacted(copy(self._original), reporter.redact))
        self.id = self._identify(options.get("key"))
        self._terms = {
            "escalationId": self.id,
            "proposalSchema": schema_of(schema),
            "allow": self.allow,
            "expiresInMs": options.get("expires_in_ms"),
        }

    def _identify(self, key: str | None) -> str:
        """The same for code that reruns, and different if anything that the person would be approving is."""
        me = self._reporter
        parts = [me.run_id, me.packet_id, me.actor, key, sorted(self.allow), self._original, self._shown]
        text = json.dumps(copy(parts), sort_keys=True).encode()
        # Keyed if something was redacted, or a reader could find a short secret by trying candidates against the id.
        secret = b"" if self._shown == self._original else me.settings.token.encode()
        return hmac.new(secret, text, hashlib.sha256).hexdigest()[:32]

    async def decided(self, last_check: Callable[[], Awaitable[None]] | None = None) -> Decision:
        async def steps() -> Decision:
            await self.ask()
            decision = await self.wait()
            if last_check:
                await last_check()
            return decision

        return await within(self._timeout, steps(), f"Escalation {self.id} had no answer")

    async def ask(self) -> bool:
        """False if it had been asked before."""
        return await self._reporter.connection.post(
            self._reporter.event("escalation.raised", self._shown | self._terms)
        )

    async def wait(self) -> Decision:
        while (view := await self._reporter.connection.escalation(self.id))["state"] == "open":
            pass
        self.is_open = False
        state, decision = view["state"], view.get("decision") or {}
        by, note = decision.get("by", ""), decision.get("note")
        if state == "approved":
            edited = decision["decision"] == "edit"
            proposal = self._original["proposal"]
            if edited:
                proposal = restored(proposal, self._shown.get("proposal"), decision.get("proposal"))
            return Decision(self.id, True, edited, by, note, proposal, decision.get("proof"))
        if state == "answered":
            return Decision(self.id, False, False, by, note, None)
        if state == "rejected":
            raise EscalationRejected(f"{by} rejected it: {note}", escalation_id=self.id, by=by, note=note)
        if state == "expired":
            raise EscalationExpired("Nobody decided before the question expired", escalation_id=self.id)
        raise EscalationWithdrawn(f"The question was {state}", escalation_id=self.id)
