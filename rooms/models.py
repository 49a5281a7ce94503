"""What people have written about a project's rooms and agents. It holds in every run."""

from django.db import models

from handoffs.models import Project


class Subject(models.TextChoices):
    ROOM = "room"
    AGENT = "agent"


class RoomLabel(models.Model):
    """Only the pages use a label. Agents, contracts and the API go on using the room's name."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    room = models.CharField(max_length=200)
    label = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "room"], name="room_label_key")]


class Runbook(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    subject = models.CharField(max_length=5, choices=Subject)
    name = models.CharField(max_length=200)
    text = models.TextField()
    revision = models.PositiveIntegerField(default=1)
    written_by = models.CharField(max_length=200)
    written_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "subject", "name"], name="runbook_key")]


def room_labels(project_id: int) -> dict[str, str]:
    return dict(RoomLabel.objects.filter(project_id=project_id).values_list("room", "label"))


def label_room(project_id: int, room: str, label: str) -> None:
    if label and label != room:
        RoomLabel.objects.update_or_create(project_id=project_id, room=room, defaults={"label": label})
    else:
        RoomLabel.objects.filter(project_id=project_id, room=room).delete()
