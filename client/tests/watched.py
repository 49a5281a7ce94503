"""Small programs under `transom-watch`, and a receiver that keeps what they send."""

import gzip
import json
import os
import subprocess
import sys
import textwrap
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import PATIENCE, eventually, meanwhile

WATCH = str(Path(sys.executable).with_name("transom-watch"))
TRACER = "import os, sys, time\nfrom opentelemetry import trace\nspan = trace.get_tracer('app').start_as_current_span\n"


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


class Receiver:
    """Answers `status` while that is set, and 413 to a body of more than `limit` bytes before compression."""

    def __init__(self):
        self.all, self.heartbeats, self.headers = [], [], []
        self.status, self.limit = None, 32 * 2**20
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
                receiver.headers.append(dict(self.headers))
                status, reply = receiver.status or (413 if len(body) > receiver.limit else 200), b""
                if status == 200 and self.path == "/v1/heartbeat":
                    receiver.heartbeats.append(json.loads(body)["traceIds"])
                    reply = b'{"page": "/p/shop/"}'
                elif status == 200:
                    resources = ExportTraceServiceRequest.FromString(body).resource_spans
                    receiver.all += [span for each in resources for scope in each.scope_spans for span in scope.spans]
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        meanwhile(self.server.serve_forever, 0.02)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    @property
    def spans(self):
        return [span for span in self.all if "transom.watched" not in attributes(span)]

    @property
    def names(self):
        return sorted(span.name for span in self.spans)

    def span(self, name):
        [found] = [span for span in self.spans if span.name == name]
        return found

    def start_of(self, name):
        return eventually(lambda: [s for s in self.all if s.name == name and "transom.watched" in attributes(s)])[0]


class Programs:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def write(self, *parts, name="app.py"):
        (self.folder / name).write_text(TRACER + "".join(textwrap.dedent(part) for part in parts))

    def launch(self, *command, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.folder, "env": os.environ | variables, "text": True, "start_new_session": True}
        self.started.append(subprocess.Popen(command, **pipes, **options))
        return self.started[-1]

    def start(self, *parts, under=(WATCH,), **variables):
        self.write(*parts)
        return self.launch(*under, sys.executable, "app.py", **variables)

    def run(self, *parts, **options):
        return finish(self.start(*parts, **options))


def finish(process, status=0):
    """Gives it a line to read, and returns what it printed and the lines of its stderr."""
    printed, said = process.communicate("\n", timeout=PATIENCE)
    assert process.returncode == status, said
    return printed, said.splitlines()
