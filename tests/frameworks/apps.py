"""The apps, their truth, and the running of one in a process of its own."""

import ast
import gzip
import json
import os
import subprocess
import threading
import tomllib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from environments import DEFAULT, HERE, python_for

RECORDINGS = HERE.parent / "data/apps"
EXPECTED = {path.parent.name: tomllib.loads(path.read_text()) for path in sorted(RECORDINGS.glob("*/expected.toml"))}


def declared(framework, name, default):
    """A constant of an app, which cannot be imported outside its own environment."""
    for statement in ast.parse((HERE / f"app_{framework}.py").read_text()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
            return ast.literal_eval(statement.value)
    return default


def settings(framework):
    return declared(framework, "SETTINGS", {"": {}})


def stories(framework, setting):
    return [story for story, truth in EXPECTED[framework].items() if setting in truth.get("settings", [setting])]


@dataclass
class Outcome:
    requests: list[bytes]
    returned: object
    error: str | None
    tokens: list[int]

    def untrue(self, truth):
        """Where the truth is wrong about the app itself, if anywhere."""
        if bool(self.error) != truth.get("raises", False):
            return self.error or "The app did not raise."
        if self.tokens != truth.get("tokens", self.tokens):
            return f"The app spent {self.tokens} tokens."
        return None if self.requests else "The app sent no span."


class App:
    """The app exports to a receiver on loopback, which keeps each request and passes it to `forward`."""

    def __init__(self, framework, setting, forward=None):
        self.requests = requests = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.body()
                if self.path == "/v1/traces":
                    requests.append(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
                    if forward:
                        forward(requests[-1])
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def body(self):
                if self.headers["Content-Length"]:
                    return self.rfile.read(int(self.headers["Content-Length"]))
                # Node's exporter sends chunks.
                chunks = []
                while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                    chunks.append(chunk)
                return b"".join(chunks)

            def log_message(self, *arguments):
                pass

        self.python = python_for(declared(framework, "REQUIREMENTS", DEFAULT))
        self.receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        threading.Thread(target=self.receiver.serve_forever, args=[0.02], daemon=True).start()
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.receiver.server_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "NO_PROXY": "127.0.0.1",
        }
        self.process = subprocess.Popen(
            [self.python, HERE / "play.py", framework, setting],
            env=os.environ | variables | declared(framework, "VARIABLES", {}) | settings(framework)[setting],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def play(self, story, *arguments):
        self.requests.clear()
        print(json.dumps([story, *arguments]), file=self.process.stdin, flush=True)
        outcome = self.process.stdout.readline()
        assert outcome, "The app's process ended."
        return Outcome(requests=list(self.requests), **json.loads(outcome))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()
        self.receiver.shutdown()
        self.receiver.server_close()
