import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("handoffs", "0003_routes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Occurrence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("problem_id", models.TextField()),
                ("packet_id", models.TextField()),
                ("run_id", models.TextField()),
                ("at", models.BigIntegerField()),
                ("release", models.TextField()),
                ("position", models.BigIntegerField()),
                ("broke", models.BooleanField()),
                ("message", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="handoffs.project",
                    ),
                ),
            ],
            options={
                "db_table": "occurrence",
                "indexes": [
                    models.Index(fields=["project", "run_id"], name="occurrence_run"),
                    models.Index(fields=["project", "packet_id"], name="occurrence_packet"),
                    models.Index(fields=["project", "problem_id", "at", "id"], name="occurrence_at"),
                    models.Index(fields=["project", "problem_id", "position"], name="occurrence_position"),
                ],
            },
        ),
        migrations.CreateModel(
            name="PendingRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("quiet", models.BooleanField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="handoffs.project",
                    ),
                ),
            ],
            options={
                "db_table": "pending_run",
                "indexes": [models.Index(fields=["project", "id"], name="pending_run_order")],
                "constraints": [models.UniqueConstraint(fields=("project", "run_id"), name="pending_run_key")],
            },
        ),
        migrations.CreateModel(
            name="Problem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("problem_id", models.TextField()),
                ("route", models.TextField()),
                ("code", models.TextField()),
                ("path", models.TextField(null=True)),
                ("title", models.TextField()),
                ("message", models.TextField(default="")),
                ("count", models.BigIntegerField(default=0)),
                ("breaks", models.BigIntegerField(default=0)),
                ("hours", models.JSONField(default=dict)),
                ("first_seen", models.BigIntegerField(default=0)),
                ("last_seen", models.BigIntegerField(default=0)),
                ("first_release", models.TextField(default="")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("watched", "Watched"),
                            ("resolved", "Resolved"),
                            ("ignored", "Ignored"),
                        ],
                        max_length=10,
                    ),
                ),
                ("changed_by", models.TextField(default="")),
                ("changed_at", models.BigIntegerField(null=True)),
                ("changed_seq", models.BigIntegerField(default=0)),
                ("reason", models.TextField(default="")),
                ("returned", models.BooleanField(default=False)),
                ("rose_at", models.BigIntegerField(null=True)),
                ("first_run", models.BigIntegerField()),
                ("first_handoff", models.BigIntegerField()),
                ("frequent", models.BooleanField(default=False)),
                ("on_trial", models.BooleanField(default=False)),
                ("opened_on_trial", models.BigIntegerField(null=True)),
                ("announced", models.BooleanField(default=False)),
                (
                    "news",
                    models.CharField(
                        choices=[
                            ("problem.new", "New"),
                            ("problem.returned", "Returned"),
                            ("problem.rising", "Rising"),
                        ],
                        default="",
                        max_length=20,
                    ),
                ),
                ("news_due", models.BigIntegerField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="handoffs.project",
                    ),
                ),
            ],
            options={
                "db_table": "problem",
                "indexes": [
                    models.Index(fields=["project", "state", "last_seen"], name="problem_state"),
                    models.Index(fields=["project", "route"], name="problem_route"),
                    models.Index(condition=models.Q(("on_trial", True)), fields=["project"], name="problem_on_trial"),
                    models.Index(
                        condition=models.Q(("news_due__isnull", False)), fields=["news_due"], name="problem_news"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "problem_id"), name="problem_key")],
            },
        ),
        migrations.CreateModel(
            name="RouteTraffic",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("route", models.TextField()),
                ("runs", models.BigIntegerField(default=0)),
                ("handoffs", models.BigIntegerField(default=0)),
                ("releases", models.TextField(default="{}")),
                ("updated", models.BigIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="handoffs.project",
                    ),
                ),
            ],
            options={
                "db_table": "route_traffic",
                "constraints": [models.UniqueConstraint(fields=("project", "route"), name="route_traffic_key")],
            },
        ),
        migrations.CreateModel(
            name="RunReview",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("release", models.TextField()),
                ("broken_by", models.TextField(null=True)),
                ("summary", models.TextField()),
                ("routes", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="handoffs.project",
                    ),
                ),
            ],
            options={
                "db_table": "run_review",
                "indexes": [
                    models.Index(
                        condition=models.Q(("release", ""), _negated=True),
                        fields=["project", "release", "run_id"],
                        name="run_review_release",
                    ),
                    models.Index(
                        condition=models.Q(("broken_by__isnull", False)),
                        fields=["project", "broken_by", "run_id"],
                        name="run_review_broken",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "run_id"), name="run_review_key")],
            },
        ),
    ]
