from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from dashboard.accounts.first_start import FIRST_PROJECT
from dashboard.management.base import TransomCommand, name, operator
from handoffs.imports import import_file
from handoffs.models import Project


class Command(TransomCommand):
    help = "Import recordings and exports"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
        parser.add_argument("--project", default=FIRST_PROJECT, type=name, help="created if need be")

    def handle(self, *arguments: Any, **options: Any) -> None:
        project, _ = Project.objects.get_or_create(name=options["project"])
        for path in options["files"]:
            with path.open("rb") as file:
                receipt = import_file(project.pk, path.name, file, operator(), is_admin=True)
            self.stdout.write(f"{path}: {receipt.accepted} accepted, {receipt.duplicates} duplicates")
