"""Where people have put agents. The gate reads this too: a contract on a room binds the agents put in it."""

from django.db import transaction

from handoffs import wakeups
from handoffs.models import Placement


def placements(project_id: int) -> dict[str, str]:
    return dict(Placement.objects.filter(project_id=project_id).values_list("agent", "room"))


def place(project_id: int, agent: str, room: str | None) -> None:
    """With no room, the agent goes back to wherever each run seats it."""
    if room:
        Placement.objects.update_or_create(project_id=project_id, agent=agent, defaults={"room": room})
    else:
        Placement.objects.filter(project_id=project_id, agent=agent).delete()
    transaction.on_commit(lambda: wakeups.announce([wakeups.project_topic(project_id)]))
