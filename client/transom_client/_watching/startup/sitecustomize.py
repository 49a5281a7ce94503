"""`transom-watch` puts this folder on PYTHONPATH, so every Python under it runs this first, whatever its version."""

import os
import sys
from contextlib import suppress
from importlib import import_module


def _run_the_hidden_one() -> None:
    """The environment may have a sitecustomize of its own."""
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        with suppress(ImportError):
            import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


def _watch() -> None:
    try:
        from transom_client._watching.command import watch_this_process
    except ImportError:
        # Only the first Python says so. Later ones are the app's tools, whose output is not ours to add to.
        if "TRANSOM_WATCH_BEGUN" not in os.environ:
            remedy = 'In a clone of Transom: pip install "./client[otel]"'
            sys.stderr.write(f"transom: {sys.executable} is not watched: it lacks transom-client. {remedy}\n")
    else:
        watch_this_process()
    os.environ["TRANSOM_WATCH_BEGUN"] = "1"


try:
    _run_the_hidden_one()
finally:
    _watch()
