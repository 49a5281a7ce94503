"""Hand work between agents, and ask people for approval, through Transom."""

from ._asyncio import AsyncAgent, AsyncPacket, AsyncRun, AsyncTransom, AsyncWork
from ._calls import ModelCall
from ._errors import (
    ChecksumMismatch,
    Duplicate,
    EscalationExpired,
    EscalationRejected,
    EscalationWithdrawn,
    InvalidProof,
    NotAccepted,
    NotApproved,
    OwnedByAnother,
    PacketEnded,
    PacketRejected,
    Refused,
    TimedOut,
    TransomError,
    UnknownPacket,
)
from ._outbox import Stats
from ._proofs import verify
from ._threads import Agent, Packet, Run, Transom, Work
from ._views import Decision, Finding, Outcome
from ._watching import Watch, watch

__all__ = [
    "Agent",
    "AsyncAgent",
    "AsyncPacket",
    "AsyncRun",
    "AsyncTransom",
    "AsyncWork",
    "ChecksumMismatch",
    "Decision",
    "Duplicate",
    "EscalationExpired",
    "EscalationRejected",
    "EscalationWithdrawn",
    "Finding",
    "InvalidProof",
    "ModelCall",
    "NotAccepted",
    "NotApproved",
    "Outcome",
    "OwnedByAnother",
    "Packet",
    "PacketEnded",
    "PacketRejected",
    "Refused",
    "Run",
    "Stats",
    "TimedOut",
    "Transom",
    "TransomError",
    "UnknownPacket",
    "Watch",
    "Work",
    "verify",
    "watch",
]
