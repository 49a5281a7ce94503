from typing import Any

from dashboard.management.base import TransomCommand
from handoffs.actions.rebuild import rebuild
from handoffs.models import Project


class Command(TransomCommand):
    help = "Recompute all state from the log"

    def handle(self, *arguments: Any, **options: Any) -> None:
        for project in Project.objects.order_by("name"):
            self.stdout.write(f"{project.name}: rebuilt from {rebuild(project.pk):,} events")
