"""`transom-watch COMMAND`: become the command, with every Python that it starts set to watch itself."""

from __future__ import annotations

import argparse
import json
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

from .._redaction import Redact
from .._settings import Settings
from . import BUFFER_BYTES, greeting, notices, start

_OPTIONS = "TRANSOM_WATCH"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="transom-watch",
        description="Run a Python app and show its agents in Transom as they work. Set TRANSOM_URL and TRANSOM_TOKEN.",
        epilog="For example: transom-watch python app.py",
    )
    parser.add_argument("--redact", metavar="MODULE:FUNCTION", help="takes secrets out of each span before it is sent")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND ...")
    arguments = parser.parse_args()
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        parser.error("name the command to run, as in: transom-watch python app.py")

    if greeting.may_watch(Settings.read(None, None, BUFFER_BYTES)):
        os.environ[_OPTIONS] = json.dumps(
            {"redact": arguments.redact, "folder": str(Path.cwd()), "said": [*notices.said]}
        )
        folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    try:
        return _become(command)
    except OSError as error:
        hint = f" Try: transom-watch python {command[0]}" if command[0].endswith(".py") else ""
        notices.say(f"Cannot run {command[0]}: {error.strerror}.{hint}")
        return 127 if isinstance(error, FileNotFoundError) else 126


def _become(command: list[str]) -> int:
    if sys.platform == "win32":
        # Windows has no exec. Its console gives Ctrl-C to the child as well.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command)
    # Python ignores these two, and a program that is not Python would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execvp(command[0], command)


def watch_this_process() -> None:
    """Runs as each Python under the command starts."""
    settings = Settings.read(None, None, BUFFER_BYTES)
    if _OPTIONS not in os.environ or settings.problem():
        return
    options = json.loads(os.environ[_OPTIONS])
    notices.said.update(options["said"])
    try:
        redact = _load(options["redact"], options["folder"]) if options["redact"] else None
    except Exception as error:
        notices.say(f"This app is not watched: --redact {options['redact']} cannot be loaded: {error!r}")
    else:
        start(settings, redact)


def _load(name: str, folder: str) -> Redact:
    sys.path.insert(0, folder)
    try:
        redact: Redact = pkgutil.resolve_name(name)
    finally:
        sys.path.remove(folder)
    if not callable(redact):
        raise TypeError("it is not a function")
    return redact
