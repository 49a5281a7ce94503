import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("handoffs", "0003_routes"),
    ]

    operations = [
        migrations.AddField(
            model_name="membership",
            name="granted_through",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="membership",
            name="granted_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="bypasses_sso",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="project",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="handoffs.project",
            ),
        ),
        migrations.CreateModel(
            name="RoleGrant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("domain", "A verified address in a domain"), ("group", "A group")], max_length=10
                    ),
                ),
                ("value", models.CharField(max_length=255)),
                (
                    "role",
                    models.CharField(
                        choices=[("viewer", "Viewer"), ("approver", "Approver"), ("admin", "Admin")], max_length=10
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="role_grants", to="handoffs.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "kind", "value"), name="role_grant_key")],
            },
        ),
    ]
