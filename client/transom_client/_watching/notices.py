"""What the person who started the app is told."""

import sys
from contextlib import suppress

said: set[str] = set()
"""The subjects that have come up."""

UNREACHABLE = "unreachable"


def say(text: str, subject: str | None = None) -> None:
    """Once for each subject. Not through `logging`, which the app has yet to set up and may send anywhere."""
    if (subject or text) not in said:
        said.add(subject or text)
        with suppress(Exception):
            sys.stderr.write(f"transom: {text}\n")
            sys.stderr.flush()
