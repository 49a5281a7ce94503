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
    ListOf,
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
    tags: ListOf[Label]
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
    constraints: ListOf[Text]
    stopConditions: Any
    payload: Any
    inputs: Any
    evidence: Any
    consumes: ListOf[Name]
    reviews: ListOf[Name]
    checksum: Text
    references: ListOf[Annotated[Reference, lenient(Reference)]]
    rederive: ListOf[Text]
    ackTimeoutMs: Milliseconds
    tools: ListOf[Text]
    delegableTools: ListOf[Text]
    owns: ListOf[Label]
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
    resolved: ListOf[Label]
    discarded: ListOf[Name]


class RunStarted(Details, total=False):
    name: Text
    tags: ListOf[Label]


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
    references: ListOf[Annotated[Reference, lenient(Reference)]]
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
    allow: ListOf[DecisionName]
    expiresInMs: Milliseconds


class Decided(OnEscalation, total=False):
    decision: Required[DecisionName]
    note: Text
    proposal: Any
    editedBy: Name
    makerId: Name
    makerName: Name


class RulesApplied(OnEscalation, total=False):
    binding: Required[ListOf[Object]]
    exempting: Required[ListOf[Object]]


class Overdue(Details, total=False):
    deadline: Required[DeadlineName]
    reason: Text


def reader(shape: type) -> TypeAdapter[Any]:
    annotated: Any = Annotated[shape, lenient(shape)]
    return TypeAdapter(annotated)


ENVELOPE = reader(Envelope)
UNKNOWN = reader(Details)
DETAILS = {
    "run.started": reader(RunStarted),
    "run.finished": reader(RunFinished),
    "agent.joined": reader(Joined),
    "message.posted": reader(Message),
    "packet.created": reader(Created),
    "packet.assigned": reader(Assigned),
    "packet.acknowledged": reader(Acknowledged),
    "packet.rejected": reader(Rejected),
    "packet.status_changed": reader(StatusChanged),
    "packet.terminal": reader(Result),
    "packet.compensated": reader(Compensated),
    "packet.child_created": UNKNOWN,
    "packet.child_resolved": UNKNOWN,
    "packet.overdue": reader(Overdue),
    "gate.allow": reader(Gate),
    "gate.deny": reader(Gate),
    "model.started": UNKNOWN,
    "model.called": UNKNOWN,
    "tool.invoked": reader(Tool),
    "tool.returned": reader(Tool),
    "verification.verdict": reader(Verdict),
    "escalation.raised": reader(Raised),
    "escalation.withdrawn": reader(OnEscalation),
    "escalation.rules_applied": reader(RulesApplied),
    "escalation.approval_added": reader(Decided),
    "escalation.decided": reader(Decided),
    "escalation.expired": reader(OnEscalation),
    "escalation.collected": reader(OnEscalation),
}
