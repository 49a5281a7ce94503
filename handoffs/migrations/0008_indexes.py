import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handoffs", "0007_deletions"),
    ]

    operations = [
        migrations.CreateModel(
            name="BlockRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.BigIntegerField()),
                ("stamp", models.BigIntegerField()),
                ("counted", models.BooleanField()),
                ("tallies", models.BinaryField(null=True)),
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
                "db_table": "block",
                "indexes": [
                    models.Index(condition=models.Q(("counted", False)), fields=["stamp"], name="block_uncounted")
                ],
                "constraints": [models.UniqueConstraint(fields=("project", "start"), name="block_key")],
            },
        ),
        migrations.CreateModel(
            name="SamplesRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("part", models.BigIntegerField()),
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
                "db_table": "samples",
                "indexes": [models.Index(fields=["project", "part"], name="samples_second")],
                "constraints": [models.UniqueConstraint(fields=("project", "run_id", "part"), name="samples_key")],
            },
        ),
        migrations.CreateModel(
            name="WordsRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.TextField()),
                ("part", models.BigIntegerField()),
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
                "db_table": "words",
                "constraints": [models.UniqueConstraint(fields=("project", "run_id", "part"), name="words_key")],
            },
        ),
    ]
