"""What the runs list shows of connecting an app."""

from django import template

from dashboard.connecting.arrivals import Arrival, latest_arrival
from dashboard.connecting.frameworks import FRAMEWORKS, Framework
from handoffs.models import Project, RunRow

register = template.Library()

_FIRST_RUNS = 10


@register.simple_tag
def frameworks() -> list[Framework]:
    return list(FRAMEWORKS.values())


@register.simple_tag
def early_arrival(project: Project) -> Arrival | None:
    """Only while a project is new. Later, spans without content are somebody's choice."""
    with_agents = RunRow.objects.filter(project=project, packets__gt=0)[: _FIRST_RUNS + 1].count()
    arrival = latest_arrival(project) if with_agents <= _FIRST_RUNS else None
    return None if arrival and arrival.lacks == "agent" and with_agents else arrival
