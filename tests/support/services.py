"""PostgreSQL, Redis and workers of a test's own, on loopback, which it may stop and start."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support.server import eventually, free_port


def program(name, *other_places):
    """Its path. Skips the test if it is not installed."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, other_places)]))
    return found or pytest.skip(f"{name} is not installed")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    """It syncs to disk only if `durable`. What it wrote outlives a crash of its own either way."""

    def __init__(self, durable=False):
        self.fsync = "on" if durable else "off"
        self.programs = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).parent
        self.port = free_port()
        self.url = f"postgres://transom@127.0.0.1:{self.port}/postgres"
        # PostgreSQL refuses to run as root, and no other user may enter root's pytest folder.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = tempfile.mkdtemp(prefix="transom-postgres-")
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--auth=trust", "--username=transom", "--encoding=UTF8", "--locale=C", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "--wait", "--timeout=120", "--log=log", "-o", options)
        return self

    def crash(self):
        """Without a checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def remove(self):
        if Path(self.folder, "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def _run(self, name, *arguments):
        command = [self.programs / name, "-D", self.folder, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Redis:
    def __init__(self):
        self.program, self.port = program("redis-server"), free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Worker:
    """A `transom worker` with a server's database and Redis, and a data folder of its own."""

    def __init__(self, server, folder):
        folder.mkdir()
        self.log = folder / "worker.log"
        with self.log.open("w") as log:
            self.process = server.launch(["worker"], log, log, TRANSOM_DATA_DIR=str(folder), TRANSOM_LOG_LEVEL="info")

    def kill(self):
        self.process.kill()
        self.process.wait()
