"""From the command to the first 200 from /healthz, and the memory of a server with nothing to do."""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.harness import Figure
from tests.support.server import Server


def idle_megabytes(pid):
    time.sleep(5)
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure():
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        for last in (False, False, False, True):
            began = time.perf_counter()
            server.start(empty=True)
            seconds.append(time.perf_counter() - began)
            megabytes = idle_megabytes(server.process.pid) if last else None
            server.kill()
    yield Figure(
        "Start to ready (the first, which migrates)", "2 s", f"{median(seconds[1:]):.1f} s ({seconds[0]:.1f} s)"
    )
    yield Figure("Idle memory", "130 MB", f"{megabytes:.0f} MB")
