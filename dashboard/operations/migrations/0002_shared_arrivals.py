from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SharedArrival",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("server", models.CharField(max_length=32)),
                ("project_id", models.BigIntegerField()),
                ("at", models.BigIntegerField()),
                ("seen", models.DateTimeField()),
            ],
        ),
    ]
