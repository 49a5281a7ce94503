"""The fields of each type of event."""

from typing import Annotated, Any, Required

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from handoffs.protocol.fields import (
    Amount,
    DeadlineName,
    DecisionName,
    FinalStatus,
    Flag,
    Label,
    Milliseconds,
    Name,
    Object,
    Reason,
    Schema,
    Status,
    Text,
    VerdictName,
    lenient,
)
from handoffs.protocol.values import Json


class Envelope(TypedDict, total=False):
    """One event. What `details` holds depends on `event`."""

    event: Required[Name]
    eventId: Name
    runId: Name
    packetId: Name
    taskId: Name
    actor: Name
    timestamp: Any
    details: Object


class Details(TypedDict, total=False):
    runId: Name


class Meta(TypedDict, total=False):
    retryOf: Name
    tags: list[Label]
    ackRequired: Flag


class Reference(TypedDict, total=False):
    uri: Required[Text]
    version: Label


class Usage(TypedDict, total=False):
    tokens: Amount
    cost: Amount


class Budget(Usage, total=False):
    toolCalls: Amount


class Created(Details, total=False):
    source: Name
    target: Required[Name]
    taskId: Name
    parentPacketId: Name
    idempotencyKey: Label
    contract: Text
    meta: Annotated[Meta, lenient(Meta)]
    objective: Text
    rationale: Text
    scope: Object
    constraints: list[Text]
    stopConditions: Any
    payload: Any
    inputs: Any
    evidence: Any
    consumes: list[Name]
    reviews: list[Name]
    checksum: Text
    references: list[Annotated[Reference, lenient(Reference)]]
    rederive: list[Text]
    ackTimeoutMs: Milliseconds
    tools: list[Text]
    delegableTools: list[Text]
    owns: list[Label]
    budget: Annotated[Budget, lenient(Budget)]
    timeoutMs: Milliseconds
    expectedOutput: Any
    acceptanceCriteria: Any
    outputSchema: Schema
    evidenceRequired: Flag


class Result(Details, total=False):
    finalStatus: Required[FinalStatus]
    terminalReason: Reason
    resultSummary: Text
    output: Any
    artifacts: Any
    evidence: Any
    unknowns: Any
    confidence: Amount
    usage: Annotated[Usage, lenient(Usage)]
    errorCode: Label
    errorMessage: Text
    needs: Any
    violations: Any
    claims: Object
    resolved: list[Label]
    discarded: list[Name]


class RunStarted(Details, total=False):
    name: Text
    tags: list[Label]


class RunFinished(Details, total=False):
    summary: Text


class Joined(Details, total=False):
    room: Name
    role: Text


class Message(Details, total=False):
    text: Text
    to: Any


class Assigned(Details, total=False):
    target: Name


class Acknowledged(Details, total=False):
    checksum: Text
    references: list[Annotated[Reference, lenient(Reference)]]
    claimId: Name


class Rejected(Details, total=False):
    reason: Text
    needs: Any


class StatusChanged(Details, total=False):
    fromStatus: Status
    toStatus: Required[Status]


class Compensated(Details, total=False):
    note: Text


class Gate(Details, total=False):
    gateId: Label
    gateReason: Text


class Tool(Details, total=False):
    toolName: Text
    toolInputSummary: Any
    toolStatus: Label


class Verdict(Details, total=False):
    verifierId: Label
    verdict: Required[VerdictName]
    notes: Text


class OnEscalation(Details, total=False):
    escalationId: Required[Name]


class Raised(OnEscalation, total=False):
    question: Text
    proposal: Any
    proposalSchema: Schema
    allow: list[DecisionName]
    expiresInMs: Milliseconds


class Decided(OnEscalation, total=False):
    decision: Required[DecisionName]
    note: Text
    proposal: Any


class Overdue(Details, total=False):
    deadline: Required[DeadlineName]


def _reader(shape: type) -> TypeAdapter[Json]:
    return TypeAdapter(Annotated[shape, lenient(shape)])


ENVELOPE = _reader(Envelope)
UNKNOWN = _reader(Details)
DETAILS = {
    "run.started": _reader(RunStarted),
    "run.finished": _reader(RunFinished),
    "agent.joined": _reader(Joined),
    "message.posted": _reader(Message),
    "packet.created": _reader(Created),
    "packet.assigned": _reader(Assigned),
    "packet.acknowledged": _reader(Acknowledged),
    "packet.rejected": _reader(Rejected),
    "packet.status_changed": _reader(StatusChanged),
    "packet.terminal": _reader(Result),
    "packet.compensated": _reader(Compensated),
    "packet.child_created": UNKNOWN,
    "packet.child_resolved": UNKNOWN,
    "packet.overdue": _reader(Overdue),
    "gate.allow": _reader(Gate),
    "gate.deny": _reader(Gate),
    "tool.invoked": _reader(Tool),
    "tool.returned": _reader(Tool),
    "verification.verdict": _reader(Verdict),
    "escalation.raised": _reader(Raised),
    "escalation.withdrawn": _reader(OnEscalation),
    "escalation.decided": _reader(Decided),
    "escalation.expired": _reader(OnEscalation),
    "escalation.collected": _reader(OnEscalation),
}
