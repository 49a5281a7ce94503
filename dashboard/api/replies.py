"""The shapes of the API's replies, for its OpenAPI document."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from handoffs.protocol.packets import Delivery, Severity, Side

T = TypeVar("T")


class Reply(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Error(Reply):
    code: str
    message: str


def errors(*more: int) -> dict[int, Any]:
    return dict.fromkeys((401, 422, 429, 503, *more), Error)


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None


class RefusedItem(Error):
    index: int


class Receipt(Reply):
    accepted: int
    duplicates: int
    refused: list[RefusedItem]


class Event(Reply):
    model_config = ConfigDict(extra="allow")
    eventId: str
    event: str
    runId: str
    timestamp: str
    details: dict[str, Any]
    seq: int
    receivedAt: str
    origin: Literal["sender", "transom", "person"]
    sentBy: str


class Counts(Reply):
    events: int
    packets: int
    messages: int


class Room(Reply):
    name: str
    agents: list[str]


class FirstBreak(Reply):
    packetId: str
    side: Side
    agent: str | None
    tainted: list[str]
    code: str
    message: str


class Usage(Reply):
    """Null means that nothing said. `cost` leaves out the `unpricedCalls`, and is in US dollars if `estimated`."""

    inputTokens: float | None
    outputTokens: float | None
    tokens: float | None
    cost: float | None
    estimated: bool
    unpricedCalls: int


class Run(Reply):
    runId: str
    name: str
    tags: list[str]
    release: str | None
    finished: bool
    counts: Counts
    rooms: list[Room]
    usage: Usage | None
    firstBreak: FirstBreak | None


class Finding(Reply):
    code: str
    severity: Severity
    side: Side
    message: str
    path: str | None


class Packet(Reply):
    """The fields that it was created with, and its state."""

    model_config = ConfigDict(extra="allow")
    packetId: str
    runId: str
    source: str | None
    target: str | None
    sourceRoom: str | None
    targetRoom: str | None
    delivery: Delivery
    status: str
    terminalReason: str | None
    verdict: str | None
    owner: str | None
    ownerClaimId: str | None
    duplicateOf: str | None
    escalationId: str | None
    contracts: list[str]
    inferred: bool
    createdAt: str
    acknowledgedAt: str | None
    endedAt: str | None
    result: dict[str, Any] | None
    usage: Usage | None
    findings: list[Finding]


class Call(Reply):
    """`input` and `output` are null if they were not recorded. A call is `unknown` if nothing says how it ended."""

    kind: Literal["model", "tool"]
    name: str | None
    status: Literal["ok", "error", "running", "unknown"]
    startedAt: str | None
    endedAt: str | None
    input: Any
    output: Any
    error: str | None
    usage: Usage | None
    record: str | None


class Decision(Reply):
    decision: Literal["approve", "edit", "reject", "respond"]
    by: str
    at: str
    note: str | None
    proposal: Any
    proof: str | None
    noProof: str | None


class Approval(Reply):
    by: str
    at: str


class Escalation(Reply):
    escalationId: str
    runId: str
    packetId: str | None
    state: Literal["open", "approved", "rejected", "answered", "expired", "withdrawn"]
    askedBy: str | None
    question: str | None
    proposal: Any
    proposalSchema: Any
    allow: list[str]
    raisedAt: str
    expiresAt: str | None
    collected: bool
    revision: int
    rules: list[str]
    approvals: list[Approval]
    approvalsNeeded: int
    decision: Decision | None


class AlreadySettled(Error):
    escalation: Escalation


class Contract(Reply):
    model_config = ConfigDict(extra="allow")
    name: str
    version: int


class Refusal(Error):
    receivedAt: str
    sentBy: str
    subject: str
