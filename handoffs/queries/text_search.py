"""Finding text whatever its capitals. SQLite, and PostgreSQL in some locales, know only the capitals of ASCII."""

import re

import msgspec
from django.db.models import Q


def containing(text: str, *columns: str) -> Q:
    lookup, value = ("icontains", text) if text.isascii() else ("regex", "".join(map(_in_any_case, text)))
    return Q(*((f"{column}__{lookup}", value) for column in columns), _connector=Q.OR)


def containing_in_json(text: str, column: str, key: str) -> Q:
    """In the string under this key, in a column that msgspec wrote."""
    escaped = msgspec.json.encode(text).decode()[1:-1]
    return Q((f"{column}__regex", rf'"{key}":"([^"\\]|\\.)*' + "".join(map(_in_any_case, escaped))))


def _in_any_case(letter: str) -> str:
    cases = {each for each in (letter, letter.lower(), letter.upper(), letter.casefold()) if len(each) == 1}
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 else re.escape(letter)
