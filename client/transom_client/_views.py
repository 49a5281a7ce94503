"""What Transom concluded, in the form that callers get it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._encoding import parse_as
from ._errors import NotApproved
from ._outcome import FINAL, Finding, Outcome

# Outcomes that wait in a task queue were pickled under this module's name.
__all__ = ["FINAL", "Decision", "Finding", "Outcome"]

T = TypeVar("T")


@dataclass(frozen=True)
class Decision:
    """A person's approval or, where the question allowed one, their written answer. True only when `approved`."""

    escalation_id: str
    approved: bool
    edited: bool
    by: str
    note: str | None
    _proposal: Any = field(repr=False)
    proof: str | None = field(default=None, repr=False)
    """Transom's signature on the approval, for `verify` in the tool that acts on it."""

    @property
    def proposal(self) -> Any:
        """What was approved, with the person's edits. Raises `NotApproved` if they answered instead."""
        if not self.approved:
            message = f"{self.by} answered instead of approving: {self.note}"
            raise NotApproved(message, escalation_id=self.escalation_id)
        return self._proposal

    @property
    def answer(self) -> str | None:
        """What the person wrote instead of approving."""
        return None if self.approved else self.note

    def proposal_as(self, kind: type[T]) -> T:
        """`proposal` as a pydantic model, a dataclass or any other type that pydantic validates."""
        return parse_as(kind, self.proposal)

    def __bool__(self) -> bool:
        return self.approved
