"""Times Arize Phoenix, whose command is in PHOENIX. `spans` runs this in a network namespace.

It prints its start and its idle memory, and then its rate for each workload that is named on standard input.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress

import httpx

from tests.benchmarks.start import idle_megabytes
from tests.benchmarks.traces import PROTOBUF, requests
from tests.support.server import eventually

QUIET = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def start(folder, http):
    def is_ready():
        assert process.poll() is None, "Phoenix did not start"
        with suppress(httpx.TransportError):
            return http.get("/healthz").status_code == 200

    environment = os.environ | QUIET | {"PHOENIX_WORKING_DIR": folder}
    began = time.perf_counter()
    process = subprocess.Popen(
        [os.environ["PHOENIX"], "serve"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    eventually(is_ready, 300)
    return process, time.perf_counter() - began


def stored(folder):
    """It answers before it stores, so its table is counted."""
    time.sleep(0.2)
    with closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True)) as database:
        return database.execute("SELECT count(*) FROM spans").fetchone()[0]


def spans_per_second(folder, http, workload):
    bodies, spans, _ = requests(workload, 2)
    total, began = stored(folder) + spans, time.perf_counter()
    for body in bodies:
        http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
    eventually(lambda: stored(folder) == total, 600)
    return spans / (time.perf_counter() - began)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url="http://127.0.0.1:6006", timeout=120, trust_env=False) as http,
    ):
        # As for Transom, the start that is timed is one with the database already made.
        first, _ = start(folder, http)
        first.kill()
        first.wait()
        process, ready = start(folder, http)
        try:
            print(f"{ready:.1f} s, {idle_megabytes(process.pid):.0f} MB", flush=True)
            for workload in sys.stdin:
                print(spans_per_second(folder, http, workload.strip()), flush=True)
        finally:
            process.kill()
            process.wait()


if __name__ == "__main__":
    main()
