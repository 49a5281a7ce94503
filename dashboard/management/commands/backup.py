import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from dashboard.management.base import TransomCommand
from dashboard.operations.backups import write_backup


class Command(TransomCommand):
    help = "Write the whole installation to one file, while it runs"
    # The backup that is made before an upgrade must not be what upgrades the database.
    migrates = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a new file, or - for standard output")

    def handle(self, *arguments: Any, **options: Any) -> None:
        header = {"secretKey": settings.SECRET_KEY}
        if options["file"] == "-":
            write_backup(sys.stdout.buffer, header)
            return
        path = Path(options["file"])
        if path.exists():
            raise CommandError(f"{path} exists already. Name a new file.")
        try:
            # Only its owner can read it, and it gets its name only once it is whole.
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".transom-") as folder:
                with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                    rows = write_backup(draft, header)
                    draft.flush()
                    os.fsync(draft.fileno())
                Path(draft.name).rename(path)
        except OSError as error:
            raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
        self.stdout.write(f"Wrote {rows:,} rows to {path}. It holds the secret key: keep it private.")
