import django.db.models.deletion
from django.db import migrations, models

import handoffs.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, unique=True)),
                ("is_demo", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("ack_timeout_ms", models.PositiveBigIntegerField(default=60000)),
                ("vague_phrases", models.JSONField(default=handoffs.models.default_vague_phrases)),
                ("retention_days", models.PositiveIntegerField(blank=True, null=True)),
                ("last_seq", models.BigIntegerField(default=0, editable=False)),
                ("version", models.BigIntegerField(default=0, editable=False)),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("viewer", "Viewer"),
                            ("agent", "Agent"),
                            ("approver", "Approver"),
                            ("admin", "Admin"),
                        ],
                        max_length=10,
                    ),
                ),
                ("agent", models.CharField(blank=True, max_length=200)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("hint", models.CharField(max_length=12)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to="handoffs.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PresenceRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("agent", models.TextField()),
                ("state", models.TextField()),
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
                "db_table": "presence",
                "constraints": [models.UniqueConstraint(fields=("project", "run_id", "agent"), name="presence_key")],
            },
        ),
        migrations.CreateModel(
            name="Placement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.CharField(max_length=200)),
                ("room", models.CharField(max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="placements", to="handoffs.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "agent"), name="placement_key")],
            },
        ),
        migrations.CreateModel(
            name="PacketRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("packet_id", models.TextField()),
                ("run_id", models.TextField()),
                ("version", models.BigIntegerField()),
                ("received", models.BigIntegerField(null=True)),
                ("source", models.TextField(null=True)),
                ("target", models.TextField(null=True)),
                ("objective", models.TextField()),
                ("delivery", models.TextField()),
                ("status", models.TextField()),
                ("verdict", models.TextField(null=True)),
                ("faulty", models.BooleanField()),
                ("breached", models.BooleanField()),
                ("unfinished", models.BooleanField()),
                ("due", models.BigIntegerField(null=True)),
                ("state", models.TextField()),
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
                "db_table": "packet",
                "indexes": [
                    models.Index(fields=["project", "run_id", "version"], name="packet_run"),
                    models.Index(fields=["project", "received"], name="packet_received"),
                    models.Index(
                        condition=models.Q(("faulty", True)), fields=["project", "received"], name="packet_faulty"
                    ),
                    models.Index(
                        condition=models.Q(("breached", True)), fields=["project", "received"], name="packet_breached"
                    ),
                    models.Index(
                        condition=models.Q(("unfinished", True)), fields=["project", "run_id"], name="packet_unfinished"
                    ),
                    models.Index(condition=models.Q(("due__isnull", False)), fields=["due"], name="packet_due"),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "packet_id"), name="packet_key")],
            },
        ),
        migrations.CreateModel(
            name="NoteRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("family", models.TextField()),
                ("updated", models.BigIntegerField()),
                ("body", models.BinaryField()),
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
                "db_table": "note",
                "indexes": [models.Index(fields=["project", "family"], name="note_family")],
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="note_key")],
            },
        ),
        migrations.CreateModel(
            name="EventRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField()),
                ("event_id", models.TextField()),
                ("run_id", models.TextField()),
                ("packet_id", models.TextField(null=True)),
                ("task_id", models.TextField(null=True)),
                ("type", models.TextField()),
                ("actor", models.TextField(null=True)),
                ("at", models.BigIntegerField()),
                ("received", models.BigIntegerField()),
                ("origin", models.TextField()),
                ("sent_by", models.TextField()),
                ("sender_id", models.TextField()),
                ("basis", models.TextField(null=True)),
                ("stamps", models.TextField(null=True)),
                ("body", models.TextField()),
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
                "db_table": "event",
                "indexes": [
                    models.Index(fields=["project", "run_id", "seq"], name="event_run"),
                    models.Index(
                        condition=models.Q(("packet_id__isnull", False)),
                        fields=["project", "packet_id", "seq"],
                        name="event_packet",
                    ),
                    models.Index(
                        condition=models.Q(("task_id__isnull", False)),
                        fields=["project", "task_id", "seq"],
                        name="event_task",
                    ),
                    models.Index(
                        condition=models.Q(("basis__isnull", False)), fields=["project", "basis"], name="event_basis"
                    ),
                    models.Index(
                        condition=models.Q(("type", "message.posted")),
                        fields=["project", "run_id", "at", "seq"],
                        name="event_message",
                    ),
                    models.Index(
                        condition=models.Q(("type__in", ("run.started", "run.finished"))),
                        fields=["project", "run_id"],
                        name="event_mark",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("project", "seq"), name="event_seq"),
                    models.UniqueConstraint(fields=("project", "event_id"), name="event_key"),
                ],
            },
        ),
        migrations.CreateModel(
            name="EscalationRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("escalation_id", models.TextField()),
                ("run_id", models.TextField()),
                ("packet_id", models.TextField(null=True)),
                ("raised_seq", models.BigIntegerField(null=True)),
                ("status", models.TextField()),
                ("asker", models.TextField(null=True)),
                ("question", models.TextField()),
                ("decided_by", models.TextField(null=True)),
                ("note", models.TextField()),
                ("opened", models.BigIntegerField()),
                ("settled", models.BigIntegerField(null=True)),
                ("due", models.BigIntegerField(null=True)),
                ("state", models.TextField()),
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
                "db_table": "escalation",
                "indexes": [
                    models.Index(fields=["project", "status", "raised_seq"], name="escalation_status"),
                    models.Index(fields=["project", "raised_seq"], name="escalation_raised"),
                    models.Index(fields=["project", "run_id"], name="escalation_run"),
                    models.Index(condition=models.Q(("due__isnull", False)), fields=["due"], name="escalation_due"),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "escalation_id"), name="escalation_key")],
            },
        ),
        migrations.CreateModel(
            name="ContractRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("version", models.PositiveIntegerField()),
                ("body", models.TextField()),
                ("since", models.BigIntegerField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("created_by", models.TextField()),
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
                "db_table": "contract",
                "constraints": [models.UniqueConstraint(fields=("project", "name", "version"), name="contract_key")],
            },
        ),
        migrations.CreateModel(
            name="ClaimRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.TextField()),
                ("packet_id", models.TextField()),
                ("seq", models.BigIntegerField()),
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
                "db_table": "claim",
                "indexes": [models.Index(fields=["project", "claim", "seq"], name="claim_holders")],
                "constraints": [models.UniqueConstraint(fields=("project", "packet_id", "claim"), name="claim_key")],
            },
        ),
        migrations.CreateModel(
            name="RecordRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("format", models.TextField()),
                ("key", models.TextField()),
                ("link", models.TextField(null=True)),
                ("group_key", models.TextField(null=True)),
                ("received", models.BigIntegerField()),
                ("body", models.TextField()),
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
                "db_table": "record",
                "indexes": [
                    models.Index(
                        condition=models.Q(("link__isnull", False)), fields=["project", "link"], name="record_link"
                    ),
                    models.Index(
                        condition=models.Q(("group_key__isnull", False)),
                        fields=["project", "group_key"],
                        name="record_group",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="record_key")],
            },
        ),
        migrations.CreateModel(
            name="RefusalRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("received", models.BigIntegerField()),
                ("sent_by", models.TextField()),
                ("subject", models.TextField()),
                ("code", models.TextField()),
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
                "db_table": "refusal",
                "indexes": [models.Index(fields=["project", "id"], name="refusal_latest")],
            },
        ),
        migrations.CreateModel(
            name="RunRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("version", models.BigIntegerField()),
                ("name", models.TextField()),
                ("tags", models.TextField()),
                ("opened", models.BigIntegerField()),
                ("updated", models.BigIntegerField()),
                ("last_at", models.BigIntegerField()),
                ("finished", models.BooleanField()),
                ("packets", models.IntegerField()),
                ("rejected", models.IntegerField()),
                ("unacknowledged", models.IntegerField()),
                ("faulty", models.IntegerField()),
                ("waiting", models.IntegerField()),
                ("state", models.TextField()),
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
                "db_table": "run",
                "indexes": [
                    models.Index(fields=["project", "opened"], name="run_opened"),
                    models.Index(fields=["project", "updated"], name="run_updated"),
                    models.Index(fields=["project", "last_at"], name="run_last_at"),
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "run_id"), name="run_key")],
            },
        ),
    ]
