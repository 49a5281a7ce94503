from django.db import migrations

REVIEW_EVERY_RUN = """
    INSERT INTO pending_run (project_id, run_id, quiet) SELECT project_id, run_id, TRUE FROM run ORDER BY opened
"""
LEARN_FROM_THE_LATEST_PACKETS = """
    INSERT INTO learning (project_id, enabled, unread, last_row)
    SELECT id, TRUE, 20000, 0 FROM handoffs_project WHERE id IN (SELECT project_id FROM run)
"""


class Migration(migrations.Migration):
    """Only notes the work. The server's jobs do it, a little at a time."""

    dependencies = [("problems", "0001_initial")]

    operations = [
        migrations.RunSQL([REVIEW_EVERY_RUN, LEARN_FROM_THE_LATEST_PACKETS], reverse_sql="DELETE FROM learning"),
    ]
