from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("handoffs", "0009_word_index"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="eventrow",
            name="event_basis",
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(
                condition=models.Q(
                    models.Func(
                        models.F("basis"),
                        models.F("run_id"),
                        arg_joiner=" <> 'trace ' || ",
                        output_field=models.BooleanField(),
                        template="%(expressions)s",
                    )
                ),
                fields=["project", "basis"],
                name="event_basis",
            ),
        ),
    ]
