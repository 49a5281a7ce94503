from django.db import migrations

REVIEW_EVERY_RUN = """
    INSERT INTO pending_run (project_id, run_id, quiet) SELECT project_id, run_id, TRUE FROM run WHERE TRUE
    ORDER BY opened ON CONFLICT DO NOTHING
"""


class Migration(migrations.Migration):
    """A run's review stores its samples and its words. Until then, figures and searches read the run itself."""

    dependencies = [("problems", "0002_read_history"), ("handoffs", "0009_word_index")]

    operations = [migrations.RunSQL(REVIEW_EVERY_RUN, migrations.RunSQL.noop)]
