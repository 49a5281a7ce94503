"""A second process, in which a busy server computes on another core. It reads the database and never writes to it.

It is started when there is work that it would speed up, and stopped when there has been none for a minute. Whatever
it does, the server can do itself.
"""

import gc
import logging
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

import django
from django.db import connection

from handoffs.protocol.refusals import MIB

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

IDLE_SECONDS = 60
PATIENCE_SECONDS = 5
"""For each of its answers. An exporter gives up after 10."""
_PACKAGE = Path(__file__).parents[1]
_DONE, _FAILED = b"done", b"failed"
_BROKEN = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Failed(Exception):
    """The caller must do the work itself."""


class SecondProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        """Once it is ready."""
        self._is_allowed = False
        self._code: dict[Path, int] = {}
        self._wanted_at = float("-inf")
        self._answer_due = math.inf
        self._turn, self._living = threading.Lock(), threading.Lock()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._is_allowed, self._code = cores() > 1, _code()
        try:
            yield
        finally:
            self._is_allowed = False

    @property
    def is_ready(self) -> bool:
        return self._process is not None

    def want(self, module: str) -> None:
        """Start it in the background, or keep it. It imports the module before it counts as ready."""
        self._wanted_at = time.monotonic()
        if self._is_allowed and self._living.acquire(blocking=False):
            threading.Thread(target=self._keep, args=(module,), name="second process", daemon=True).start()

    def run(self, work: Callable[P, Iterator[T]], *arguments: P.args, **named: P.kwargs) -> Generator[T]:
        """What a generator yields there, as soon as it does. Callers take turns. Raises Failed."""
        with self._turn:
            if (process := self._process) is None:
                raise Failed
            assert process.stdin and process.stdout
            message = b""
            try:
                self._answer_due = time.monotonic() + PATIENCE_SECONDS
                _send(process.stdin, pickle.dumps((work, arguments, named)))
                while (message := pickle.load(process.stdout)) not in (_DONE, _FAILED):
                    self._answer_due = math.inf
                    yield pickle.loads(message)
                    self._answer_due = time.monotonic() + PATIENCE_SECONDS
            except _BROKEN:
                raise Failed from None
            finally:
                self._answer_due = math.inf
                if message not in (_DONE, _FAILED):
                    # The next caller would get the rest of this answer.
                    self._process = None
                    process.kill()
            if message == _FAILED:
                raise Failed

    def _keep(self, module: str) -> None:
        # A pipe of the usual size would make it wait for this process's interpreter at every 64 kB.
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pipesize": MIB}
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", __name__, module]
        try:
            if _code() != self._code:
                raise ChildProcessError("Transom's files have changed since it started. Restart it.")
            # In a session of its own, it is spared the server's Ctrl-C, and ends when its input does.
            with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
                assert process.stdout
                pickle.load(process.stdout)
                self._process = process
                while self._is_allowed and time.monotonic() - self._wanted_at < IDLE_SECONDS:
                    if time.monotonic() > self._answer_due:
                        process.kill()
                        raise ChildProcessError(f"It gave no answer for {PATIENCE_SECONDS} s.")
                    with suppress(subprocess.TimeoutExpired):
                        raise ChildProcessError(f"It ended with status {process.wait(1)}.")
                self._process = None
                process.kill()
        except _BROKEN as error:
            self._process = None
            logger.warning("The server goes on without its second process: %s", error)
            time.sleep(IDLE_SECONDS)
        finally:
            self._living.release()


second_process = SecondProcess()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _code() -> dict[Path, int]:
    """After an upgrade in place, a new process would follow other rules than the server does."""
    return {each: each.stat().st_mtime_ns for each in _PACKAGE.rglob("*.py")}


def _send(pipe: IO[bytes], message: bytes) -> None:
    """Pickled once more, which gives it a length, so that it is read in one go."""
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve(module: str) -> None:
    requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    django.setup()
    __import__(module)
    gc.freeze()
    gc.set_threshold(50_000, 1, 50)
    _send(answers, _DONE)
    while True:
        work, arguments, named = pickle.loads(pickle.load(requests))
        try:
            for each in work(*arguments, **named):
                _send(answers, pickle.dumps(each, pickle.HIGHEST_PROTOCOL))
        except Exception:
            # The server meets the same fault when it does the work, and reports it.
            _send(answers, _FAILED)
            connection.close()
        else:
            _send(answers, _DONE)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve(sys.argv[1])
    os._exit(0)
