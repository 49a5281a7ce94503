import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handoffs", "0002_token_maker"),
    ]

    operations = [
        migrations.CreateModel(
            name="Learning",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("enabled", models.BooleanField(default=True)),
                ("unread", models.PositiveIntegerField(default=0)),
                ("last_received", models.BigIntegerField(null=True)),
                ("last_row", models.BigIntegerField(default=0)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="handoffs.project"
                    ),
                ),
            ],
            options={
                "db_table": "learning",
            },
        ),
        migrations.CreateModel(
            name="RouteRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("established", models.BooleanField()),
                ("updated", models.BigIntegerField()),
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
                "db_table": "route",
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="route_key")],
            },
        ),
    ]
