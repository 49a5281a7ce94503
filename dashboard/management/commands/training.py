from typing import Any, get_args

from django.core.management import CommandError, CommandParser

from dashboard.accounts.first_start import FIRST_PROJECT
from dashboard.management.base import TransomCommand, name
from handoffs.models import Project, RunRow
from handoffs.queries.training import Format, training_lines


class Command(TransomCommand):
    help = "Print training data as JSON Lines"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--format", choices=get_args(Format), default="sft")
        parser.add_argument("--project", default=FIRST_PROJECT, type=name)
        parser.add_argument("--run", type=name, metavar="RUN_ID", help="only this run")
        parser.add_argument("--target", type=name, metavar="AGENT", help="only the work handed to this agent")

    def handle(self, *arguments: Any, **options: Any) -> None:
        project = Project.objects.filter(name=options["project"]).first()
        if project is None:
            raise CommandError(f"There is no project {options['project']}.")
        if options["run"] and not RunRow.objects.filter(project=project, run_id=options["run"]).exists():
            raise CommandError(f"The project {project.name} has no run {options['run']}.")
        rows = 0
        for lines in training_lines(project.pk, options["format"], options["run"], options["target"]):
            self.stdout.write(lines)
            rows += lines.count("\n")
        if not rows:
            self.stderr.write(
                "There are no rows. Only untainted packets with a verdict and a result become training data."
            )
