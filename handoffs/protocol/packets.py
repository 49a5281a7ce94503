"""What is remembered of a packet: enough to work out its state, and no more.

Payloads and outputs stay in the log. A packet holds its terms and a bounded list of steps, so that an event costs the
same whether it is the packet's second or its five-thousandth.
"""

from typing import Literal

from msgspec import Struct, field

from handoffs.protocol.usage import Usage, with_result

FINAL = frozenset({"completed", "failed", "blocked", "cancelled"})

Action = Literal["allow", "deny", "hold"]
Severity = Literal["error", "warning"]
Side = Literal["handoff", "task", "upstream"]
Delivery = Literal["rejected", "held", "acknowledged", "withdrawn", "unacknowledged", "awaiting"]


class Finding(Struct, frozen=True, omit_defaults=True):
    code: str
    severity: Severity
    side: Side
    message: str
    path: str | None = None
    """The field at fault, such as `payload.amount`."""


class Violation(Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    path: str | None = None
    contract: str | None = None
    """The contract that it breaches, unless it is wrong under any."""


class Usual(Struct, omit_defaults=True, rename="camel"):
    """How a packet compared with its route when it arrived."""

    handoffs: int = 0
    """How many payloads it was compared with."""
    changes: list[Violation] = []
    passed_on: list[str] = []
    """The paths of those changes that are in a graph's state, and that this source is not known to write."""
    received: list[str] = []
    """Those of `passed_on` that had the same fault when the source was given them."""
    p95_ms: int | None = None
    """How long the route's work took."""


class GateResult(Struct, omit_defaults=True, rename="camel"):
    """What the gate found when a packet arrived. It is stamped on `packet.created`."""

    contracts: list[str]
    violations: list[Violation]
    duplicate_of: str | None
    action: Action = "allow"
    ack_timeout_ms: float = 0
    vague: bool = False
    escalation_id: str | None = None
    usual: Usual | None = None


class Loop(Struct, frozen=True, omit_defaults=True):
    """An inferred packet is a lap of a loop."""

    laps: int
    members: list[str] = []
    stopped: str | None = None
    """The error with which the framework ended it."""


class Terms(Struct, omit_defaults=True):
    """What `packet.created` and the contracts that applied ask for."""

    seq: int
    at: int
    received: int
    source: str
    target: str
    ruling: GateResult
    objective: str = ""
    objective_key: str | None = None
    """Stands for the whole of an objective that was too long to keep."""
    task_id: str | None = None
    parent_id: str | None = None
    retry_of: str | None = None
    consumes: list[str] = []
    reviews: list[str] = []
    tags: list[str] = []
    inferred: bool = False
    basis: str | None = None
    """The evidence for a packet that was inferred from spans: `stated`, `data` or `order`."""
    possible_sources: list[str] = []
    """Parallel branches leave open which of these it came from."""
    joins: str | None = None
    """It is one branch of a fan-in, and its target's work is on this other packet."""
    payload_recorded: bool = True
    loop: Loop | None = None
    says_done: bool = False
    constrained: bool = False
    ack_required: bool = False
    timeout_ms: float = 0
    tools: list[str] | None = None
    delegable_tools: list[str] | None = None
    contract_tools: dict[str, list[str]] = {}
    budget: dict[str, float] = {}
    references: dict[str, str] = {}
    verified: bool = False
    """Whether there is an output schema or evidence is required."""
    key: str | None = None
    owns: dict[str, str] = {}
    """Claim to resource. A claim is the fingerprint under which a key or a resource is held."""


class Verdict(Struct, omit_defaults=True):
    verdict: str
    by: str
    notes: str = ""
    at: int = 0
    seq: int = 0
    path: str | None = None
    contract: str | None = None

    @property
    def is_ours(self) -> bool:
        """Transom's own verifier leaves no event, whereas anyone may call a verifier "transom"."""
        return self.seq == 0


class Ending(Struct, omit_defaults=True):
    reason: str | None = None
    summary: str = ""
    error: str = ""
    usage: dict[str, float] = {}
    claims: dict[str, tuple[str, str]] = {}
    """Key to the fingerprint and a short form of its value."""
    evidence: list[str] = []
    """A short fingerprint of each piece."""
    resolved: list[str] = []
    discarded: list[str] = []
    check: Verdict | None = None
    """What Transom's verifier made of it."""


class Step(Struct, omit_defaults=True):
    """An event that can move a packet's state."""

    kind: Literal["deny", "assign", "ack", "status", "tool", "reject", "end"]
    at: int
    seq: int
    actor: str | None = None
    value: str | None = None
    """The new status, the new target, or the claimId."""
    text: str = ""
    """A reason, or a tool's name."""
    illegal_from: str | None = None
    in_hold: bool = False
    lost: bool = False
    """It came late, when another packet had taken the key or a resource."""
    has_result: bool = False
    wrong_checksum: str | None = None
    stale: list[tuple[str, str]] = []
    ending: Ending | None = None

    @property
    def begins_work(self) -> bool:
        return self.kind in ("ack", "tool") or (self.kind == "status" and self.value not in ("pending", "assigned"))


class Wait(Struct, omit_defaults=True):
    """An escalation on a packet or on one of its descendants."""

    raised_at: int
    opened: int
    closed: int | None = None
    closed_seq: int = 0
    withdrawn_at: int | None = None


class Release(Struct, omit_defaults=True):
    """How a hold at the gate ended."""

    state: str
    seq: int
    at: int
    by: str = ""
    note: str = ""
    edited: bool = False


class OpenCall(Struct, frozen=True, omit_defaults=True):
    kind: str
    """`model` or `tool`."""
    name: str
    since: int
    key: str = ""
    """Stands for its callId."""


class Calls(Struct, omit_defaults=True):
    model_calls: int = 0
    usage: Usage | None = None
    open: list[OpenCall] = []
    """The oldest first."""
    ends: list[tuple[int, str]] = []
    """The time and key of the latest ends, for a start that arrives after its end."""


class State(Struct, omit_defaults=True):
    delivery: Delivery = "awaiting"
    status: str = "pending"
    reason: str | None = None
    target: str | None = None
    owner: str | None = None
    claim_id: str | None = None
    verdict: Verdict | None = None
    acknowledged_at: int | None = None
    ended_at: int | None = None
    ending: Ending | None = None
    result_seq: int | None = None
    rejection: str = ""
    completed: bool = False
    """Its side effects happened, even if a violation or a timeout then changed its status."""
    closed: bool = False
    """Its run finished."""
    revived: bool = False
    """It was taken up only after that."""
    due: int | None = None
    slow_at: int | None = None
    """When its work becomes unusually slow, if it is still running then."""
    findings: list[Finding] = []


class Packet(Struct, omit_defaults=True):
    id: str
    run_id: str
    first_at: int
    first_seq: int
    filed: bool = False
    """No event has named its run yet, so `packet.created` may still move it."""
    terms: Terms | None = None
    steps: list[Step] = []
    tool_calls: int = 0
    tools_used: list[str] = []
    calls: Calls | None = None
    verdicts: dict[str, Verdict] = {}
    waits: dict[str, Wait] = {}
    escalation_id: str | None = None
    release: Release | None = None
    overdue: list[str] = []
    overdue_reason: str = ""
    """Why a packet that was inferred from spans is overdue, since it has no deadline."""
    ack_clock: int | None = None
    """When a reassignment restarted the wait for an acknowledgement."""
    work_clock: int | None = None
    """When Transom heard that it had been taken up. Kept only on a route whose usual time is known."""
    ran_long: bool = False
    """Its work was still running at `slow_at`."""
    learned: bool = False
    """It has completed once, which was its one chance to teach its route."""
    not_before: int = 0
    compensated: bool = False
    lost_to: list[Violation] = []
    lost_key_to: str | None = None
    state: State = field(default_factory=State)

    @property
    def created_at(self) -> int:
        return self.terms.at if self.terms else self.first_at

    @property
    def order(self) -> tuple[int, int]:
        return (self.terms.at, self.terms.seq) if self.terms else (self.first_at, self.first_seq)

    @property
    def source(self) -> str | None:
        return self.terms.source if self.terms else None

    @property
    def target(self) -> str | None:
        return self.state.target

    @property
    def objective(self) -> str:
        return self.terms.objective if self.terms else ""

    @property
    def parent_id(self) -> str | None:
        return self.terms.parent_id if self.terms else None

    @property
    def duplicate_of(self) -> str | None:
        return (self.terms.ruling.duplicate_of if self.terms else None) or self.lost_key_to

    @property
    def usage(self) -> Usage | None:
        """Its own, without its children's."""
        ending = self.state.ending
        return with_result(self.calls.usage if self.calls else None, ending.usage if ending else {})

    @property
    def open_calls(self) -> list[OpenCall]:
        """What its agent is waiting for, or was when it stalled."""
        return self.calls.open if self.calls and self.state.status not in FINAL else []

    @property
    def changes(self) -> list[Violation]:
        """How its payload is unusual for its route."""
        return self.terms.ruling.usual.changes if self.terms and self.terms.ruling.usual else []

    @property
    def usual_ms(self) -> int | None:
        return self.terms.ruling.usual.p95_ms if self.terms and self.terms.ruling.usual else None

    @property
    def is_traced(self) -> bool:
        return self.terms is not None and self.terms.basis is not None

    @property
    def was_held(self) -> bool:
        return self.terms is not None and self.terms.ruling.action == "hold"

    @property
    def has_claims(self) -> bool:
        return self.terms is not None and bool(self.terms.key or self.terms.owns)

    def claims_held(self) -> set[str]:
        """The key and the resources that nobody else may have now."""
        terms, state = self.terms, self.state
        if terms is None:
            return set()
        live = state.status not in FINAL and state.delivery != "unacknowledged" and (state.revived or not state.closed)
        keeps_key = live or (state.completed and not self.compensated)
        return {*(terms.owns if live else ()), *([terms.key] if terms.key and keeps_key else ())}
