from typing import Any

from django.db import migrations, models


def mark_failing_rules(apps: Any, schema_editor: Any) -> None:
    rules = apps.get_model("notifications", "Rule").objects
    for rule in rules.filter(enabled=True):
        latest = rule.deliveries.filter(attempts__gt=0).order_by("-created", "-pk").first()
        if latest and latest.error:
            rules.filter(pk=rule.pk).update(failing=True)


class Migration(migrations.Migration):
    dependencies = [
        ("notifications", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="notices",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="rule",
            name="failing",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="state",
            field=models.CharField(
                choices=[
                    ("waiting", "Waiting"),
                    ("sending", "Sending"),
                    ("sent", "Sent"),
                    ("failed", "Failed"),
                    ("outdated", "Outdated"),
                ],
                default="waiting",
                max_length=10,
            ),
        ),
        migrations.RunPython(mark_failing_rules, migrations.RunPython.noop),
    ]
