import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from dashboard.accounts.first_start import FIRST_PROJECT
from dashboard.links import link, public_url
from dashboard.management.base import TransomCommand, name, operator
from handoffs.ingest.imports import Imported, import_file
from handoffs.models import Project
from handoffs.protocol.refusals import Refused

_SHOWN_LINES = 100
_SHOWN_RUNS = 10


class Command(TransomCommand):
    help = "Import recordings and exports"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a file, gzipped or not, or a folder")
        parser.add_argument("--project", default=FIRST_PROJECT, type=name, help="created if need be")
        parser.add_argument("--run", type=name, metavar="ID", help="the run of whatever names none")

    def handle(self, *arguments: Any, **options: Any) -> None:
        for path in options["files"]:
            if not (path.is_file() or path.is_dir()):
                raise CommandError(f"{path} is not a file or a folder." if path.exists() else f"{path} does not exist.")
        project, _ = Project.objects.get_or_create(name=options["project"])
        imported = failed = 0
        for given in options["files"]:
            for path in _files(given):
                try:
                    result = self._import(project, path, options["run"])
                except Refused as refusal:
                    # A folder of recordings holds other things too.
                    is_bystander = path != given and refusal.code == "unknown_format"
                    self._warn(f"{path}: {'skipped, as it is in no known format' if is_bystander else refusal.message}")
                    failed += not is_bystander
                except OSError as error:
                    self._warn(f"{path}: {error.strerror or error}")
                    failed += 1
                else:
                    self._report(project, path, result)
                    imported, failed = imported + 1, failed + result.all_refused
        if failed:
            raise CommandError(f"{failed} file{'s' * (failed > 1)} could not be imported.")
        if not imported:
            raise CommandError("There is no file in a known format there.")

    def _import(self, project: Project, path: Path, run: str | None) -> Imported:
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task(escape(_printable(path.name)), total=1)
            return import_file(
                project.pk,
                path,
                path.name,
                operator(),
                is_admin=True,
                run_id=run,
                progress=lambda share: bar.update(task, completed=share),
            )

    def _report(self, project: Project, path: Path, result: Imported) -> None:
        refused = len(result.refused) + result.unlisted
        counts = f"{result.accepted:,} accepted, {result.duplicates:,} duplicates, {refused:,} refused"
        self.stdout.write(_printable(f"{path}: {result.format}, {counts}"))
        for each in result.refused[:_SHOWN_LINES]:
            where = f"line {each['line']}" if each["line"] else f"item {each['index'] + 1}"
            self._warn(f"  {where}: {each['message']}")
        if refused > _SHOWN_LINES:
            self._warn(f"  and {refused - _SHOWN_LINES:,} more")
        for run_id in result.run_ids[:_SHOWN_RUNS]:
            self.stdout.write(f"  {public_url()}{link('run', project.name, run_id)}")
        if len(result.run_ids) > _SHOWN_RUNS:
            self.stdout.write(f"  and {len(result.run_ids) - _SHOWN_RUNS:,} more runs")

    def _warn(self, line: str) -> None:
        self.stderr.write(_printable(line))


def _files(given: Path) -> Iterator[Path]:
    """A folder's own files come before its folders, which puts a Claude Code session before its subagents."""
    if given.is_file():
        yield given
    for folder, folders, names in os.walk(given):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        paths = (Path(folder, each) for each in sorted(names, key=lambda each: (each.startswith("agent-"), each)))
        yield from (path for path in paths if path.is_file() and not path.name.startswith("."))


def _printable(line: str) -> str:
    """A message may quote the file, which must not steer the terminal."""
    return "".join(character if character.isprintable() else "\ufffd" for character in line)
