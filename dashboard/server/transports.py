"""Writing to Twisted's TCP transports, through their private fields."""

import contextlib
from collections.abc import Iterator
from typing import Any

HIGH_WATER = 1024 * 1024
"""Bytes that may wait for a peer, or for the application."""


@contextlib.contextmanager
def written_at_once(transport: Any) -> Iterator[None]:
    """Twisted would first ask the event loop whether it may write, which costs more than a short reply does."""
    transport.startWriting = lambda: None
    try:
        yield
    finally:
        del transport.startWriting
    if transport.connected and (transport.disconnecting or transport.doWrite() or unsent_bytes(transport)):
        transport.startWriting()


def write_at_once(transport: Any, data: bytes) -> None:
    """The same for bytes that are ready, which then need not pass through Twisted's buffer."""
    is_clear = transport.connected and not transport.disconnecting and not unsent_bytes(transport)
    sent = transport.writeSomeData(data) if is_clear else 0
    # In place of a number it returns the error of a lost connection, which Twisted then meets by itself.
    if rest := data[sent:] if isinstance(sent, int) else data:
        transport.write(rest)


def unsent_bytes(transport: Any) -> int:
    return int(len(transport.dataBuffer) - transport.offset + transport._tempDataLen)
