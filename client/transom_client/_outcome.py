"""What became of a packet. Errors carry it, so it raises none of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._encoding import Json, parse_as

T = TypeVar("T")

FINAL = frozenset({"completed", "failed", "blocked", "cancelled"})


@dataclass(frozen=True)
class Finding:
    """Something that Transom found wrong with a packet."""

    code: str
    severity: str
    side: str
    message: str


@dataclass(frozen=True)
class Outcome:
    """Whether a packet arrived, how the work ended, and whether the result was any good. True only when `ok`."""

    packet_id: str
    delivery: str
    status: str
    verdict: str | None = None
    result: Json = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    @classmethod
    def from_view(cls, view: Json) -> Outcome:
        findings = tuple(Finding(f["code"], f["severity"], f["side"], f["message"]) for f in view["findings"])
        result = view.get("result") or {}
        return cls(view["packetId"], view["delivery"], view["status"], view.get("verdict"), result, findings)

    @property
    def ok(self) -> bool:
        """Whether to build on the output: the work completed, and no check found an error in it."""
        return (
            self.status == "completed"
            and self.verdict in (None, "PASS", "WARN")
            and not self.result.get("errorCode")
            and not any(finding.side == "task" and finding.severity == "error" for finding in self.findings)
        )

    @property
    def output(self) -> Any:
        return self.result.get("output")

    def output_as(self, kind: type[T]) -> T:
        """The output as a pydantic model, a dataclass or any other type that pydantic validates."""
        return parse_as(kind, self.output)

    def __bool__(self) -> bool:
        return self.ok
