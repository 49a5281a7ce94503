"""A post-mortem and its comments follow the packets and runs that inference replaces."""

from typing import Any

from django.dispatch import receiver

from dashboard.postmortems.models import Action, Comment, PostMortem, Revision
from handoffs.ingest.traces import replacing


@receiver(replacing)
def follow(project_id: int, packets: dict[str, str], runs: dict[str, str], **signal: Any) -> None:
    ours = PostMortem.objects.filter(project_id=project_id)
    for comment in Comment.objects.filter(post_mortem__in=ours).exclude(packet_id="").only("packet_id"):
        if comment.packet_id in packets:
            Comment.objects.filter(pk=comment.pk).update(packet_id=packets[comment.packet_id])
    for old in ours.filter(run_id__in=runs):
        if new := ours.filter(run_id=runs[old.run_id]).first():
            for written in (Revision, Comment, Action):
                written.objects.filter(post_mortem=old).update(post_mortem=new)
            old.delete()
        else:
            ours.filter(pk=old.pk).update(run_id=runs[old.run_id])
