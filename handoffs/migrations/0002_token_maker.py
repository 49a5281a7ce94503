from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handoffs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="maker_id",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="token",
            name="maker_name",
            field=models.CharField(blank=True, max_length=200),
        ),
    ]
