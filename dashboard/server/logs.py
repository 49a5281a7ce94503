"""Log lines, as JSON or as text, that hold no payload and no secret.

An exception's message often quotes the value that caused it, so only its type and its stack are written.
"""

import json
import logging
import re
import traceback
from datetime import UTC, datetime
from typing import Any

_SECRETS = re.compile(r"(?<=trn_)\w+|(?<=://)[^/\s]*(?=@)|(?<=/sign-in/)[^\s'\"]+|(?<=/invitations/)[^\s'\"]+")
_ABOUT_THE_MACHINE = {"OSError", "OperationalError", "InterfaceError", "InternalError", "RedisError", "Unavailable"}
"""Their messages are about connections, locks and disks, which is what an operator needs to read."""


class Formatter(logging.Formatter):
    """Add fields to a line with `extra={"fields": {...}}`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _SECRETS.sub("***", _message(record)),
        }
        fields = getattr(record, "fields", {})
        error = record.exc_info[1] if record.exc_info else None
        stack = _stack(error) if error else []
        if self.as_json:
            return json.dumps(line | fields | ({"stack": stack} if stack else {}))
        return "\n    ".join([" ".join([*line.values(), *(f"{key}={each}" for key, each in fields.items())]), *stack])


def route_of(request: Any) -> str:
    """The pattern that a request matched. Its path may hold an id or a secret."""
    match = getattr(request, "resolver_match", None)
    return f"/{match.route}" if match else "other"


def _message(record: logging.LogRecord) -> str:
    if record.name == "django.request" and hasattr(record, "status_code"):
        return f"{route_of(getattr(record, 'request', None))} answered {record.status_code}"
    if isinstance(record.msg, BaseException):
        return _describe(record.msg)
    if isinstance(record.args, tuple) and record.args:
        return str(record.msg) % tuple(_describe(x) if isinstance(x, BaseException) else x for x in record.args)
    return record.getMessage()


def _describe(error: BaseException) -> str:
    if _ABOUT_THE_MACHINE.isdisjoint(kind.__name__ for kind in type(error).__mro__):
        return type(error).__name__
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {_SECRETS.sub('***', first_line)}"


def _stack(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    cause = [f"caused by {_describe(error.__cause__)}"] if error.__cause__ else []
    return [*(f"{each.filename}:{each.lineno} in {each.name}" for each in frames), _describe(error), *cause]
