"""Rewrite the recordings in tests/data/apps: record.py [FRAMEWORK [STORY ...]]"""

import gzip
import sys

from apps import EXPECTED, RECORDINGS, App, settings, stories
from environments import FOLDER, HERE
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def recording(requests):
    """All requests as one. Stack traces name folders of this machine, so those are replaced."""
    whole = ExportTraceServiceRequest.FromString(b"".join(requests))
    _replace_folders(whole)
    return gzip.compress(whole.SerializeToString(), mtime=0)


def _replace_folders(message):
    for field, value in message.ListFields():
        if isinstance(value, str):
            for folder in (FOLDER, sys.base_prefix, HERE.parents[1]):
                value = value.replace(str(folder), "/app")
            setattr(message, field.name, value)
        elif field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                _replace_folders(each)


def record(framework, setting, names):
    """Gives what is wrong with the truth."""
    with App(framework, setting) as app:
        for story in names:
            outcome, name = app.play(story), f"{story}.{setting}".rstrip(".")
            (RECORDINGS / framework / f"{name}.pb.gz").write_bytes(recording(outcome.requests))
            print(f"{framework}/{name}: {outcome.tokens} tokens")
            if problem := outcome.untrue(EXPECTED[framework][story]):
                yield f"{framework}/{name}: {problem}"


def main(only=None, *chosen):
    problems = []
    for framework in [only] if only else EXPECTED:
        for setting in settings(framework):
            if names := [story for story in stories(framework, setting) if story in chosen or not chosen]:
                problems += record(framework, setting, names)
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
