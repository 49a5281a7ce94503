"""Sending the last spans, however the process ends. Without them, finished work would look stalled."""

from __future__ import annotations

import atexit
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn


def flush_at_exit(flush: Callable[[], None]) -> None:
    leave = os._exit

    def flush_unless_interrupted() -> None:
        with suppress(KeyboardInterrupt):
            flush()

    def flush_and_leave(status: int) -> NoReturn:
        try:
            flush()
        finally:
            leave(status)

    atexit.register(flush_unless_interrupted)
    # The workers of multiprocessing, Celery and RQ leave this way.
    os._exit = flush_and_leave


def flush_on_sigterm(flush: Callable[[], None]) -> None:
    """Only where SIGTERM would end the process at once, as it does a worker of a pool that is closed."""

    def flush_and_die(number: int, _frame: object) -> None:
        # A later handler of the app's that calls the one before it does not mean to die.
        if signal.getsignal(number) is not flush_and_die:
            return
        signal.signal(number, signal.SIG_DFL)
        try:
            flush()
        finally:
            os.kill(os.getpid(), number)

    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with suppress(ValueError):
            signal.signal(signal.SIGTERM, flush_and_die)
