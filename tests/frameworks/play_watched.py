"""Plays stories under `transom-watch`, with no tracing of its own. Each model call waits for a line of input."""

import importlib
import json
import os
import sys
import threading
import time

import scripted
from play import HERE, play
from transom_client import watch


def main(framework, *stories):
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    spend, one_at_a_time = scripted.spend, threading.Lock()

    def report(what):
        assert watch().flush(120)
        print(json.dumps(what, default=repr), file=reports, flush=True)
        sys.stdin.readline()

    def wait_and_spend():
        with one_at_a_time:
            # A start is reported only once its instrumentor has had time to describe it.
            time.sleep(0.1)
            report(None)
        spend()

    scripted.spend = wait_and_spend
    modules = [importlib.import_module(path.stem) for path in sorted(HERE.glob(f"app_{framework}*.py"))]
    if framework == "openai_agents":
        modules[0].set_trace_processors([])
    for story in stories:
        report(play(next(getattr(each, story) for each in modules if hasattr(each, story)), []))


if __name__ == "__main__":
    main(*sys.argv[1:])
