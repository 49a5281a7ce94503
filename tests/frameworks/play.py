"""The process of one framework under one setting. It plays each story that `App` asks for, and says how it went."""

import asyncio
import gc
import importlib
import inspect
import json
import os
import sys
import traceback
from pathlib import Path

import scripted
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

HERE = Path(__file__).parent
# By default, looking for garbage takes a good part of the time in which a framework is imported.
gc.set_threshold(100_000)


def play(story, arguments):
    scripted.answers.clear()
    returned = error = None
    try:
        returned = asyncio.run(story(*arguments)) if inspect.iscoroutinefunction(story) else story(*arguments)
    except Exception:
        error = traceback.format_exc()
    tokens = [len(scripted.answers) * each for each in (scripted.INPUT_TOKENS, scripted.OUTPUT_TOKENS)]
    return {"returned": returned, "error": error, "tokens": tokens}


def main(framework, setting):
    # Frameworks print, so the outcomes get the real standard output to themselves.
    outcomes = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    release = {"service.version": os.environ["APP_RELEASE"]} if "APP_RELEASE" in os.environ else {}
    provider = TracerProvider(resource=Resource({"service.name": "apps", **release}))
    # Small batches cut every trace into several requests.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=60), max_export_batch_size=8))
    trace.set_tracer_provider(provider)
    app = importlib.import_module(f"app_{framework}")
    app.instrument(setting)
    modules = [app, *(importlib.import_module(path.stem) for path in sorted(HERE.glob(f"app_{framework}_*.py")))]
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        outcome = play(next(getattr(each, name) for each in modules if hasattr(each, name)), arguments)
        assert provider.force_flush(120_000)
        print(json.dumps(outcome, default=repr), file=outcomes, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
