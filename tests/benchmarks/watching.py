"""How soon a watched app's work and death are seen, and what watching costs the app and the server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from tests.benchmarks.harness import Figure, fresh_server
from tests.support.server import ROOT, eventually
from tests.support.starts import AS_JSON, started

APP = """
import json, statistics, sys, time
from opentelemetry import trace
from transom_client import watch

def cost(tracer):
    taken = []
    for _ in range(2_000):
        began = time.perf_counter()
        with tracer.start_as_current_span("step", attributes={"input.value": "x" * 500}):
            pass
        taken.append((time.perf_counter() - began) * 1e6)
        time.sleep(0.002)
    return statistics.median(taken), statistics.mean(taken)

tracer = trace.get_tracer("app")
if sys.argv[1] == "cost":
    unwatched = cost(tracer)
    watching = watch()
    print(json.dumps([now - before for now, before in zip(cost(tracer), unwatched)]))
    assert watching.flush(120)
else:
    watch()
    for name in sys.stdin:
        known = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": sys.argv[1]}
        with tracer.start_as_current_span("agent", attributes=known | {"gen_ai.agent.name": name.strip()}):
            print(time.time(), flush=True)
            sys.stdin.readline()
"""
SEEN = """name => {
    const rows = [...document.querySelectorAll("tr[data-packet]")].map((row) => row.textContent);
    return rows.some((text) => text.includes(name) && /working|running/.test(text)) && Date.now() / 1000;
}"""
PROCESSES, HEARTBEAT_SECONDS = 1_000, 10


def client_python(folder):
    """The client is installed apart, since the server's environment has no OpenTelemetry SDK."""
    uv, client = Path(sys.executable).with_name("uv"), ROOT / "client"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", folder, "--constraint", client / "pins.txt"]
    subprocess.run([*install, f"{client}[otel]"], check=True)
    return folder / "bin/python"


def begin(app, name):
    print(name, file=app.stdin, flush=True)
    return float(app.stdout.readline())


def seconds_to_the_screen(server, app):
    begin(app, "first")
    eventually(lambda: server.api().get("runs/screen").status_code == 200)
    delays = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"]).new_page()
        page.goto(server.sign_in_link())
        page.goto(f"{server.url}/p/default/runs/screen/")
        page.wait_for_selector("[data-live=live]")
        for number in range(20):
            print(file=app.stdin, flush=True)
            time.sleep(0.5 + number * 0.013)
            began = begin(app, name := f"agent {number:02}")
            while not (seen := page.evaluate(SEEN, name)):
                time.sleep(0.02)
            delays.append(seen - began)
    app.communicate()
    return delays


def seconds_until_flagged(api, app):
    begin(app, "writer")
    # The worst moment to die is just after a heartbeat.
    time.sleep(HEARTBEAT_SECONDS + 0.3)
    app.kill()
    killed = time.monotonic()
    while "stalled" not in json.dumps(api.items("runs/killed/packets")):
        time.sleep(0.2)
    return time.monotonic() - killed


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def share_of_a_core(pid, wait):
    before, began = cpu_seconds(pid), time.monotonic()
    wait()
    return (cpu_seconds(pid) - before) / (time.monotonic() - began)


def idle_shares(server):
    """Without and with processes that each sleep inside an agent's span, and keep a connection of their own."""
    api, traces = server.api(), [uuid.uuid4().hex for _ in range(PROCESSES)]
    without = share_of_a_core(server.process.pid, lambda: time.sleep(20))
    head = f"POST /v1/heartbeat HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {api.token}\r\nContent-Length: 50"
    head += "\r\nAccept: */*\r\nAccept-Encoding: gzip\r\nUser-Agent: python-httpx\r\nContent-Type: application/json"
    lines = {}

    def beat(rounds):
        began = time.monotonic()
        for number, trace in enumerate(traces * rounds):
            time.sleep(max(0, began + number * HEARTBEAT_SECONDS / PROCESSES - time.monotonic()))
            if trace not in lines:
                lines[trace] = socket.create_connection(("127.0.0.1", server.port))
                lines[trace].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The client writes the head and the body apart.
            lines[trace].sendall(f"{head}\r\n\r\n".encode())
            lines[trace].sendall(json.dumps({"traceIds": [trace]}).encode())
            # Each reads its answer half a round later, so that a slow one does not lower the rate.
            if number >= PROCESSES // 2:
                expect_answer(traces[(number - PROCESSES // 2) % PROCESSES])
        for trace in traces[PROCESSES // 2 :]:
            expect_answer(trace)

    def expect_answer(trace):
        answer = lines[trace].recv(4096)
        assert answer.startswith(b"HTTP/1.1 204"), answer

    api.post("/v1/heartbeat", {"traceIds": traces})
    for at in range(0, PROCESSES, 100):
        spans = [started("sleeper", trace)["resourceSpans"][0] for trace in traces[at : at + 100]]
        assert api.post("/v1/traces", {"resourceSpans": spans}, AS_JSON).json() == {}
    beat(2)
    share = share_of_a_core(server.process.pid, lambda: beat(3))
    assert all(api.items(f"runs/{trace}/packets")[0]["findings"] == [] for trace in traces[::100])
    for line in lines.values():
        line.close()
    return without, share


def measure():
    with fresh_server() as server:
        python, api = client_python(server.folder / "client"), server.api()
        variables = os.environ | {"TRANSOM_URL": server.url, "TRANSOM_TOKEN": api.token}

        def app(mode):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return subprocess.Popen([python, "-c", APP, mode], env=variables, **pipes)

        delays = seconds_to_the_screen(server, app("screen"))
        shown = f"median {median(delays):.2f} s, at most {max(delays):.2f} s"
        yield Figure("A watched agent's start to its row in Chromium", "1 s", shown)
        flagged = seconds_until_flagged(api, app("killed"))
        yield Figure("A watched process is killed, until it is flagged", "30 s", f"{flagged:.1f} s")
        added = "median {:.0f} µs, mean {:.0f} µs".format(*json.loads(app("cost").communicate()[0]))
        yield Figure("What watching adds to a span, in the app's thread", "1 ms", added)
    with fresh_server() as server:
        without, share = idle_shares(server)
        cost = f"{share - without:.1%}, beside the idle server's {without:.1%}"
        yield Figure("1,000 watched processes that sleep inside a span", "5% of a core", cost)
