"""What people add to a post-mortem. All else in it is read from the log each time, so it is never out of date."""

from django.db import models
from django.utils import timezone

from handoffs.models import Project

LONGEST_TEXT = 50_000


class PostMortem(models.Model):
    """Retention spares a run that has one."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="post_mortems")
    run_id = models.TextField()
    started_by = models.TextField()
    started_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "run_id"], name="post_mortem_key")]


class Part(models.TextChoices):
    CAUSE = "cause"
    NOTES = "notes"


class Revision(models.Model):
    """The latest of a part is its text. The earlier ones are its history."""

    post_mortem = models.ForeignKey(PostMortem, models.CASCADE, related_name="revisions")
    part = models.CharField(max_length=10, choices=Part)
    text = models.TextField()
    written_by = models.TextField()
    written_at = models.DateTimeField(default=timezone.now)

    @property
    def writers(self) -> list[str]:
        """Everyone who has saved this part up to this revision, as its text may hold the words of each."""
        so_far = Revision.objects.filter(post_mortem_id=self.post_mortem_id, part=self.part, pk__lte=self.pk)
        return list(dict.fromkeys(so_far.order_by("pk").values_list("written_by", flat=True)))


class Comment(models.Model):
    post_mortem = models.ForeignKey(PostMortem, models.CASCADE, related_name="comments")
    packet_id = models.TextField(blank=True)
    """Empty for a comment on the run as a whole."""
    text = models.TextField()
    written_by = models.TextField()
    written_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]


class Action(models.Model):
    post_mortem = models.ForeignKey(PostMortem, models.CASCADE, related_name="actions")
    text = models.CharField(max_length=500)
    owner = models.CharField(max_length=200, blank=True)
    done = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
