"""What Transom's commands share."""

import fcntl
import getpass
from argparse import ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from handoffs.protocol.events import Sender
from handoffs.protocol.fields import read_name
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import Unavailable


class TransomCommand(BaseCommand):
    """Migrates first, so that any command works on an empty data folder, and reports refusals without a traceback."""

    requires_system_checks = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def execute(self, *arguments: Any, **options: Any) -> Any:
        try:
            migrate()
            return super().execute(*arguments, **options)
        except (Refused, Unavailable) as error:
            raise CommandError(error.message) from None
        except OperationalError as error:
            raise CommandError(f"The database cannot be used: {error}") from None


def migrate() -> None:
    with (settings.TRANSOM_DATA_DIR / "migrating.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)


def name(value: str) -> str:
    """An argument type for the names of projects, tokens and agents."""
    try:
        return read_name(value)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def operator() -> Sender:
    return Sender(f"{getpass.getuser()} (command line)", "command-line")
