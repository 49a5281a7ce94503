"""Plays claude_stories.py where the Claude program that the SDK starts can reach nothing but the scripted model.

That is a network namespace with only loopback, an empty environment and a scratch home. The receiver is outside
it, so the spans come back in a file.
"""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from scripted import spend

REQUIREMENTS = "requirements-openai2.txt"


def instrument(setting):
    """The stories trace themselves."""


def __getattr__(story):
    if story.startswith("_"):
        raise AttributeError(story)

    def play():
        script = Path(__file__).with_name("claude_stories.py")
        with tempfile.TemporaryDirectory() as home:
            answers = subprocess.check_output(
                ["unshare", "--map-root-user", "--net", sys.executable, script, story],
                env={"HOME": home, "TMPDIR": home, "PATH": os.defpath},
                cwd=home,
                stdin=subprocess.DEVNULL,
                timeout=180,
            )
            spans = Path(home, "spans.pb").read_bytes()
        # A tool's result names the scratch home, also with dashes. Protobuf needs a replacement of the same length.
        spans = re.sub(re.sub(r"[\W_]", ".", home).encode(), b"/app".ljust(len(home), b"x"), spans)
        for _ in range(int(answers)):
            spend()
        url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
        urllib.request.urlopen(urllib.request.Request(url, spans, {"Content-Type": "application/x-protobuf"})).close()

    return play
