"""The reasons not to go ahead."""

from __future__ import annotations

from typing import Any

from ._outcome import Outcome


class TransomError(Exception):
    """The base of every exception that says why the client did not go ahead."""

    # Facts are keywords, outside `args`, so that the exceptions survive a task queue's pickling.
    def __init__(self, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.__dict__.update(facts)


class TimedOut(TransomError):
    """There was no answer in time. Nothing was decided, and the same call can be made again."""


class Refused(TransomError):
    """The request cannot succeed as it is: a bad token, a malformed field, something over a limit."""

    code: str


class NotAccepted(TransomError):
    """The packet is not this worker's to work on."""

    packet_id: str


class UnknownPacket(NotAccepted):
    """The packet never reached Transom, or belongs to another project."""


class PacketRejected(NotAccepted):
    """The gate, a person or a receiver rejected the packet."""


class ChecksumMismatch(PacketRejected):
    """The payload is not the one that the sender took the checksum of."""


class OwnedByAnother(NotAccepted):
    """Another agent, or another worker of the same name, has the packet."""

    owner: str


class PacketEnded(NotAccepted):
    """The packet was cancelled, or has already failed or been blocked."""

    outcome: Outcome


class Duplicate(NotAccepted):
    """The work is done, or is being done: by this very packet, or by one with the same idempotency key."""

    earlier: Outcome


class NotApproved(TransomError):
    """Nobody said yes."""

    escalation_id: str


class EscalationRejected(NotApproved):
    """A person said no."""

    by: str
    note: str


class EscalationExpired(NotApproved):
    """Nobody decided before the escalation expired."""


class EscalationWithdrawn(NotApproved):
    """The question was taken back."""


class InvalidProof(TransomError):
    """The proof does not show that this proposal was approved in the way that was asked for."""
