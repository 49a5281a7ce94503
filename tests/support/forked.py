"""Runs `transom` in a fork of a process that has the libraries loaded, in a third of the time of a fresh start.

The fork reads its own settings and sets Django up itself, so nothing but imports is shared. As a script, this is the
process that is forked. It ends with the tests.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from threading import Lock

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ["handoffs.protocol", "handoffs.formats", "django.db.migrations", "django.template"]
MODULES = """
    channels.routing django.contrib.auth.hashers django.core.asgi django.core.management.commands.migrate
    django.db.backends.sqlite3.base django.views.generic environ ninja platformdirs psycopg psycopg_pool
    twisted.internet.asyncioreactor twisted.internet.endpoints twisted.web.http autobahn.twisted.websocket
    genai_prices.data jwt markdown_it prometheus_client redis.asyncio rich.progress ruamel.yaml
"""
_asking = Lock()


class Forked:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, environment, stdout, stderr):
        self.args, self.returncode = arguments, None
        ours, theirs = socket.socketpair()
        with _asking, theirs:
            socket.send_fds(_parent()[0], [b"!"], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        with ours:
            ours.sendall(json.dumps([arguments, environment, Path.cwd()], default=str).encode() + b"\n")
            self._reports = ours.makefile("rb", buffering=0)
        self.pid = int(self._reports.readline())

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            report = select.poll()
            report.register(self._reports, select.POLLIN)
            if not report.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._reports:
                self.returncode = int(self._reports.readline())
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _parent():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-m", __name__]
        return ours, subprocess.Popen(command, cwd=ROOT, stdin=theirs, stdout=subprocess.DEVNULL)


def _load():
    from django.conf import settings
    from django.utils.functional import empty

    from dashboard.management.loading import without_collecting, without_unused_protocols

    with without_collecting(), without_unused_protocols():
        # Ninja looks for settings as it is imported. Transom has none for it.
        settings.configure()
        for package in map(import_module, PACKAGES):
            for module in walk_packages(package.__path__, f"{package.__name__}."):
                if "jinja" not in module.name:
                    import_module(module.name)
        for name in MODULES.split():
            import_module(name)
        settings._wrapped = empty
    # A password's hash is meant to take a third of a second.
    sys.modules["django.contrib.auth.hashers"].PBKDF2PasswordHasher.iterations = 1000


def _fork_on_request():
    """Returns only in a process that is to run a command."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            requests.close()
            return _fork_and_report(*descriptors)
        for each in descriptors:
            os.close(each)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def _fork_and_report(connection, stdout, stderr):
    """Only a parent can learn how a process ended, so each command has one that tells the test."""
    with socket.socket(fileno=connection) as test, test.makefile("rb") as request:
        arguments, environment, folder = json.loads(request.readline())
        if pid := os.fork():
            with suppress(OSError):
                test.sendall(b"%d\n" % pid)
                test.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["transom", *arguments]


if __name__ == "__main__":
    from dashboard.cli import main

    _load()
    _fork_on_request()
    main()
