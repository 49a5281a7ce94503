"""Becoming a packet's owner, or finding out why not. Everything here runs in the background thread."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

from ._background import within
from ._encoding import Json, checksum, copy, new_id
from ._errors import (
    ChecksumMismatch,
    Duplicate,
    OwnedByAnother,
    PacketEnded,
    PacketRejected,
    UnknownPacket,
)
from ._fields import AcceptOptions, references
from ._redaction import redacted
from ._reporter import Reporter
from ._views import FINAL, Outcome

T = TypeVar("T")


async def answered(reporter: Reporter, job: Coroutine[Any, Any, T]) -> T:
    return await within(reporter.server_timeout, job, f"Transom at {reporter.settings.url} had not answered")


async def find_packet(reporter: Reporter, packet_id: str) -> Json:
    """The packet's view. Its id can travel faster than its creation, which another process may still be sending."""
    connection = reporter.connection
    await answered(reporter, connection.outbox.drained())
    deadline = time.monotonic() + reporter.server_timeout
    pause = 0.02
    while (view := await answered(reporter, connection.packet(packet_id))) is None:
        if reason := connection.outbox.lost.get(packet_id):
            raise UnknownPacket(f"Packet {packet_id} was never stored: {reason}", packet_id=packet_id)
        if time.monotonic() > deadline:
            raise UnknownPacket(f"This token's project has no packet {packet_id}", packet_id=packet_id)
        await asyncio.sleep(pause := min(pause * 1.5, 1))
    return view


async def wait_for_outcome(reporter: Reporter, packet_id: str) -> Outcome:
    """Wait until the packet ends or misses a deadline."""
    view: Json | None = await find_packet(reporter, packet_id)
    pause = 0.02
    while view is not None:
        if view["status"] in FINAL or _finding(view, "unacknowledged") or _finding(view, "stalled"):
            return Outcome.from_view(view)
        await asyncio.sleep(pause := min(pause * 1.5, 1))
        view = await reporter.connection.packet(packet_id)
    raise UnknownPacket(f"Packet {packet_id} was deleted", packet_id=packet_id)


async def claim(reporter: Reporter, packet_id: str, options: AcceptOptions, joining: Json) -> Json:
    """The view of the packet once it names this claim as its owner."""
    view = await find_packet(reporter, packet_id)
    while view["delivery"] == "held":
        await reporter.connection.escalation(view["escalationId"])
        # The latest escalation may be one of the sender's own, settled already, which would make this loop spin.
        await asyncio.sleep(0.1)
        view = await reporter.connection.packet(packet_id) or await find_packet(reporter, packet_id)

    agent = reporter.actor or view["target"]
    me = reporter.about(view["runId"], agent, packet_id)
    unused = me.connection.unused_claims
    claim_id = options.get("claim_id") or unused.pop((packet_id, agent), None) or new_id()
    await _check(me, view, claim_id)

    if joining and reporter.run_id != view["runId"]:
        me.about(view["runId"], agent).emit("agent.joined", joining)
        await answered(me, me.connection.outbox.drained())
    seen = {"claimId": claim_id}
    if options.get("references"):
        seen["references"] = copy(references(options["references"]))
    if view.get("checksum") and not _excused(view, "checksum_mismatch"):
        seen["checksum"] = view["checksum"]
    try:
        await answered(me, me.connection.post(me.event("packet.acknowledged", redacted(seen, me.redact))))
        view = await find_packet(me, packet_id)
    except BaseException:
        # The acknowledgement may have counted. With a new claim, the next attempt would lose to this one.
        if "claim_id" not in options:
            unused[packet_id, agent] = claim_id
        raise
    await _check(me, view, claim_id)
    check_still_owned(me, view, claim_id)
    return view


def check_still_owned(me: Reporter, view: Json, claim_id: str) -> None:
    """Raise unless the view shows unfinished work that belongs to this claim."""
    _check_open(me, view, claim_id)
    if view.get("owner") is None:
        # A late acknowledgement does not count once another packet has taken over what this one owns.
        why = _finding(view, "split_ownership").get("message", f"It is now addressed to {view['target']}.")
        message = f"Packet {me.packet_id} is not {me.actor}'s. {why}"
        raise OwnedByAnother(message, packet_id=me.packet_id, owner=view["target"])


async def _check(me: Reporter, view: Json, claim_id: str) -> None:
    earlier_id = view.get("duplicateOf")
    if earlier_id and view.get("owner") is None and not _excused(view, "duplicate_work"):
        earlier = Outcome.from_view(await find_packet(me, earlier_id))
        message = f"Packet {me.packet_id} repeats packet {earlier_id}, which is {earlier.status}"
        _decline(me, view, Duplicate(message, packet_id=me.packet_id, earlier=earlier))
    _check_open(me, view, claim_id)
    stated = view.get("checksum")
    if stated and stated.lower() != checksum(view.get("payload")) and not _excused(view, "checksum_mismatch"):
        message = f"The payload of packet {me.packet_id} does not match its checksum"
        _decline(me, view, ChecksumMismatch(message, packet_id=me.packet_id))


def _check_open(me: Reporter, view: Json, claim_id: str) -> None:
    packet_id, outcome = me.packet_id, Outcome.from_view(view)
    if outcome.delivery == "rejected":
        reasons = " ".join(finding.message for finding in outcome.findings if finding.severity == "error")
        raise PacketRejected(f"Packet {packet_id} was rejected. {reasons}", packet_id=packet_id)
    if outcome.status == "completed":
        raise Duplicate(f"Packet {packet_id} is already completed", packet_id=packet_id, earlier=outcome)
    if outcome.status in FINAL:
        raise PacketEnded(f"Packet {packet_id} is {outcome.status}", packet_id=packet_id, outcome=outcome)
    owner = view.get("owner")
    if owner is not None and (owner, view.get("ownerClaimId")) != (me.actor, claim_id):
        who = f"another worker named {owner}" if owner == me.actor else owner
        raise OwnedByAnother(f"Packet {packet_id} is owned by {who}", packet_id=packet_id, owner=owner)


def _decline(me: Reporter, view: Json, error: Exception) -> NoReturn:
    """Say why the packet is left alone, or it would look as though nobody had come for it."""
    if view.get("owner") is None and view["status"] not in FINAL:
        me.emit("packet.rejected", {"reason": str(error)})
    raise error


def _finding(view: Json, code: str) -> Json:
    return next((finding for finding in view["findings"] if finding["code"] == code), {})


def _excused(view: Json, code: str) -> bool:
    """Whether a person released the packet knowing of this violation, which lowers it to a warning."""
    return _finding(view, code).get("severity") == "warning"
