import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handoffs", "0005_traces"),
    ]

    operations = [
        migrations.CreateModel(
            name="PieceRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("uses", models.BigIntegerField()),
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
                "db_table": "piece",
                "constraints": [models.UniqueConstraint(fields=("project", "key"), name="piece_key")],
            },
        ),
    ]
