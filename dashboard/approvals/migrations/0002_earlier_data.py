"""What earlier data already holds: the words of settled requests, and in the audit, who made each token."""

from typing import Any

from django.db import migrations

from dashboard.approvals.search import words_of
from handoffs.models import ESCALATION
from handoffs.protocol.json_values import DECODER


def index_settled_requests(apps: Any, schema_editor: Any) -> None:
    events, texts = apps.get_model("handoffs", "EventRow"), apps.get_model("approvals", "SearchText")
    settled = apps.get_model("handoffs", "EscalationRow").objects.exclude(status="open").exclude(raised_seq=None)
    for project_id, state in settled.values_list("project_id", "state").iterator():
        escalation = ESCALATION.decode(state)
        bodies = events.objects.filter(project_id=project_id, seq__in=escalation.seqs).values_list("body", flat=True)
        words = words_of(escalation, [DECODER.decode(body)["details"] for body in bodies])
        texts.objects.create(project_id=project_id, raised_seq=escalation.raised_seq, words=words)


def find_makers_of_tokens(apps: Any, schema_editor: Any) -> None:
    users, tokens = apps.get_model("auth", "User"), apps.get_model("handoffs", "Token")
    created = apps.get_model("accounts", "AuditEntry").objects.filter(action="created token")
    for token in tokens.objects.filter(maker_id=""):
        entry = created.filter(project_id=token.project_id, subject=token.name, detail__contains=token.hint).first()
        if entry and (user := users.objects.filter(username=entry.who).first()):
            tokens.objects.filter(pk=token.pk).update(maker_id=f"user:{user.pk}", maker_name=user.username)


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial"), ("accounts", "0001_initial"), ("handoffs", "0002_token_maker")]

    operations = [
        migrations.RunPython(index_settled_requests, migrations.RunPython.noop),
        migrations.RunPython(find_makers_of_tokens, migrations.RunPython.noop),
    ]
