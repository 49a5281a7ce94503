"""When a packet falls due. Deadlines run on Transom's clock and stand still while a person is being waited for."""

from msgspec import Struct

from handoffs.protocol.packets import FINAL, Packet, State, Wait
from handoffs.protocol.timestamps import MILLISECOND, SECOND

SLOW = "packet.slow"
"""The event that Transom writes when running work has become unusually slow."""
TIMES_USUAL = 10
LEAST_SLOW = 30 * SECOND


class Finish(Struct, frozen=True):
    """A run's latest `run.finished`."""

    at: int
    seq: int


def is_closed(packet: Packet, finish: Finish | None) -> bool:
    """A finished run closes the packets created up to then, unless they were waiting for a person."""
    # Another trace of the run may still be going on. Each trace says for itself what it left open.
    if finish is None or packet.created_at > finish.at or packet.is_traced:
        return False
    return not any(_was_open(wait, finish) for wait in packet.waits.values())


def running_deadline(packet: Packet, state: State) -> tuple[str, int] | None:
    """Which deadline is running, `ack` or `work`, and when it passes."""
    terms = packet.terms
    if terms is None or state.closed:
        return None
    if state.delivery == "awaiting":
        name, start, timeout = "ack", packet.ack_clock or terms.received, terms.ruling.ack_timeout_ms
    elif state.delivery == "acknowledged" and state.status not in FINAL and "work" not in packet.overdue:
        name, start, timeout = "work", terms.received, terms.timeout_ms
    else:
        return None
    due = _after_waits(packet, start, int(timeout * MILLISECOND)) if timeout else None
    return None if due is None else (name, due)


def slow_after(packet: Packet) -> int | None:
    """How long its work may take before that is unusual."""
    usual = packet.usual_ms
    return None if usual is None else max(LEAST_SLOW, TIMES_USUAL * usual * MILLISECOND)


def slow_at(packet: Packet, state: State) -> int | None:
    running = state.delivery == "acknowledged" and state.status not in FINAL and not state.closed
    if packet.work_clock is None or not running or packet.ran_long or "work" in packet.overdue:
        return None
    allowed = slow_after(packet)
    return None if allowed is None else _after_waits(packet, packet.work_clock, allowed)


def work_time(packet: Packet, state: State) -> int | None:
    """From being taken up to its end, by the receiver's own clock, less the time that a person was waited for."""
    if state.acknowledged_at is None or state.ended_at is None:
        return None
    took, paused_until = state.ended_at - state.acknowledged_at, 0
    at_gate = packet.terms.ruling.escalation_id if packet.terms else None
    for key, wait in sorted(packet.waits.items(), key=lambda each: each[1].raised_at):
        if key != at_gate:
            # A wait that an import brought opened and closed at once, so the sender's own times come first.
            decided_at = state.ended_at if wait.closed is None else wait.raised_at + wait.closed - wait.opened
            until = wait.withdrawn_at or decided_at
            took -= max(0, until - max(wait.raised_at, paused_until))
            paused_until = max(paused_until, until)
    return max(0, took)


def _after_waits(packet: Packet, start: int, allowed: int) -> int | None:
    due, paused_until = start + allowed, start
    for wait in sorted(packet.waits.values(), key=lambda each: each.opened):
        if wait.closed is None:
            return None
        due += max(0, wait.closed - max(wait.opened, paused_until))
        paused_until = max(paused_until, wait.closed)
    return max(due, packet.not_before)


def _was_open(wait: Wait, finish: Finish) -> bool:
    if wait.raised_at > finish.at:
        return False
    # A sender's withdrawal shares a clock with run.finished. A decision does not, so it goes by arrival.
    if wait.withdrawn_at is not None:
        return wait.withdrawn_at > finish.at
    return wait.closed is None or wait.closed_seq > finish.seq
