"""Loading code quickly."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


@contextmanager
def without_collecting() -> Iterator[None]:
    """What imports create lives for ever, so looking for garbage in it, now or later, is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # By default Python looks for cycles every 700 objects, and so walks the cached runs all day.
        # Every thread stops while it looks, so the middle generation is kept small and the oldest is seldom walked.
        gc.set_threshold(50_000, 1, 50)
        gc.enable()


@contextmanager
def without_unused_protocols() -> Iterator[None]:
    """Twisted and Autobahn load 14 MB for TLS, which a proxy ends, and for WAMP, which Transom does not speak."""
    # None makes an optional import fail. Autobahn insists on the last one, but uses it only in a WAMP session.
    stand_ins: dict[str, Any] = {"OpenSSL": None, "cbor2": None, "autobahn.wamp.auth": ModuleType("auth")}
    # The Redis layer loads 6 MB for encrypting messages, and wake-ups carry no data.
    stand_ins["cryptography.fernet"] = None
    hidden = {name: stand_in for name, stand_in in stand_ins.items() if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
