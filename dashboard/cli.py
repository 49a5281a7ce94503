"""The `transom` command. It is Django's `manage.py`, with a shorter help."""

import io
import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from dashboard.management import commands
from dashboard.management.loading import without_collecting


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not end a command whose work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = sys.argv[1:] or ["--help"]
    try:
        with without_collecting():
            django.setup()
    except (ImproperlyConfigured, OSError) as error:
        sys.exit(f"transom: {error}")
    if name in ("-h", "--help", "help") and not arguments:
        print(_usage())
    else:
        execute_from_command_line(["transom", name if name.startswith("-") else name.replace("-", "_"), *arguments])


def _usage() -> str:
    lines = ["usage: transom COMMAND [--help]", ""]
    for module in iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").Command
        lines.append(f"  {module.name.replace('_', '-'):<12} {command.help}")
    return "\n".join([*lines, "", "Django's own commands, such as check and changepassword, work too."])
