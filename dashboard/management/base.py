"""What Transom's commands share."""

import fcntl
import getpass
import time
from argparse import ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import iter_modules
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from dashboard.server.redis_relay import relay
from handoffs.protocol.events import Sender
from handoffs.protocol.fields import read_name
from handoffs.protocol.refusals import Refused
from handoffs.store.writer import DATABASE_AWAY, Unavailable

_ADVISORY_LOCK = int.from_bytes(b"transom")


class TransomCommand(BaseCommand):
    """Migrates first, so that any command works on an empty data folder, and reports refusals without a traceback."""

    migrates = True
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
            if self.migrates:
                migrate()
            with relay.attached():
                return super().execute(*arguments, **options)
        except (Refused, Unavailable) as error:
            raise CommandError(error.message) from None
        except DATABASE_AWAY as error:
            raise CommandError(f"The database cannot be used: {error}") from None


def migrate() -> None:
    with alone():
        if _migration_names() - MigrationRecorder(connection).applied_migrations().keys():
            call_command("migrate", verbosity=0, skip_checks=True)


def _migration_names() -> set[tuple[str, str]]:
    """From the names of the files, which is far quicker than loading them."""
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in iter_modules([f"{app.path}/migrations"])
        if module.name[0].isdecimal()
    }


@contextmanager
def alone() -> Iterator[None]:
    """Keep out every other process of the installation that asks for the same, on whichever machine."""
    if connection.vendor == "sqlite":
        with (settings.TRANSOM_DATA_DIR / "migrating.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        # Asking again and again outlasts lock_timeout, and holds no snapshot that a concurrent index would wait for.
        while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [_ADVISORY_LOCK]).fetchone()[0]:
            time.sleep(0.05)
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])


def name(value: str) -> str:
    """An argument type for the names of projects, tokens and agents."""
    try:
        return read_name(value)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def operator() -> Sender:
    return Sender(f"{getpass.getuser()} (command line)", "command-line")
