"""Finding a part of a word in `WordsRow`, through the index of trigrams that a migration made if it could.

Without the index, or for a text of under three characters, the same rows are found by reading them all.
"""

from typing import Any

from django.db import connection

from handoffs.store import sql


def containing(project_id: int, text: str) -> tuple[str, list[Any]]:
    """A query for the runs of the rows, and its parameters."""
    if connection.vendor == "postgresql":
        pattern = f"%{connection.ops.prep_for_like_query(text)}%"
        return "SELECT run_id FROM words WHERE project_id = %s AND body LIKE %s", [project_id, pattern]
    if len(text) < 3 or not _sqlite_has_index():
        return "SELECT run_id FROM words WHERE project_id = %s AND instr(body, %s)", [project_id, text]
    trigrams = dict.fromkeys(text[at : at + 3].replace('"', '""') for at in range(len(text) - 2))
    query = (
        "SELECT run_id FROM word_index CROSS JOIN words ON words.id = word_index.rowid "
        "WHERE word_index MATCH %s AND project_id = %s AND instr(words.body, %s)"
    )
    return query, [" ".join(f'"{each}"' for each in trigrams), project_id, text]


def _sqlite_has_index() -> bool:
    return bool(sql.fetch("SELECT 1 FROM sqlite_master WHERE name = 'word_index'"))
