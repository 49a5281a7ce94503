import os
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser, call_command

from dashboard.data_folder import replace_secret_key
from dashboard.management.base import TransomCommand, alone
from dashboard.operations.backups import read_backup


class Command(TransomCommand):
    help = "Load a backup into an empty data folder or database, of either kind"
    migrates = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a file that transom backup wrote, or - for standard input")

    def handle(self, *arguments: Any, **options: Any) -> None:
        try:
            file = sys.stdin.buffer if options["file"] == "-" else Path(options["file"]).open("rb")  # noqa: SIM115
        except OSError as error:
            raise CommandError(f"Cannot read {options['file']}: {error.strerror}.") from None
        with file, alone():
            header, rows = read_backup(file)
            call_command("migrate", verbosity=0, skip_checks=True)
        self.stdout.write(f"Restored {rows:,} rows.")
        if not os.environ.get("TRANSOM_SECRET_KEY"):
            replace_secret_key(settings.TRANSOM_DATA_DIR, header["secretKey"])
        elif header["secretKey"] != settings.SECRET_KEY:
            self.stdout.write("TRANSOM_SECRET_KEY is not the key of the backup, so everyone must sign in again.")
