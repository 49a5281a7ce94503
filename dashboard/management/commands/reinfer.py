from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from dashboard.management.base import TransomCommand, name
from handoffs.ingest.traces import reinfer
from handoffs.models import Project, RunRow


class Command(TransomCommand):
    help = "Infer stored traces again, by this release's rules"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", type=name, help="only this project")
        parser.add_argument("--run", type=name, help="only the run with this id")

    def handle(self, *arguments: Any, project: str | None, run: str | None, **options: Any) -> None:
        projects = Project.objects.filter(**{"name": project} if project else {}).order_by("name")
        if project and not projects:
            raise CommandError(f"There is no project named {project}.")
        if run:
            projects = projects.filter(pk__in=RunRow.objects.filter(run_id=run).values("project_id"))
            if not projects:
                raise CommandError(f"There is no run with the id {run}" + (f" in {project}." if project else "."))
        for each in projects:
            count = reinfer(each.pk, run)
            self.stdout.write(f"{each.name}: inferred {count:,} {'run' if count == 1 else 'runs'} again")
