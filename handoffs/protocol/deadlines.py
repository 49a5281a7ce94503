"""When a packet falls due. Deadlines run on Transom's clock and stand still while a person is being waited for."""

from msgspec import Struct

from handoffs.protocol.packets import FINAL, Packet, State, Wait
from handoffs.protocol.timestamps import MILLISECOND


class Finish(Struct, frozen=True):
    """A run's latest `run.finished`."""

    at: int
    seq: int


def is_closed(packet: Packet, finish: Finish | None) -> bool:
    """A finished run closes the packets created up to then, unless they were waiting for a person."""
    if finish is None or packet.created_at > finish.at:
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
    if not timeout:
        return None
    due, paused_until = start + int(timeout * MILLISECOND), start
    for wait in sorted(packet.waits.values(), key=lambda each: each.opened):
        if wait.closed is None:
            return None
        due += max(0, wait.closed - max(wait.opened, paused_until))
        paused_until = max(paused_until, wait.closed)
    return name, max(due, packet.not_before)


def _was_open(wait: Wait, finish: Finish) -> bool:
    if wait.raised_at > finish.at:
        return False
    # A sender's withdrawal shares a clock with run.finished. A decision does not, so it goes by arrival.
    if wait.withdrawn_at is not None:
        return wait.withdrawn_at > finish.at
    return wait.closed is None or wait.closed_seq > finish.seq
