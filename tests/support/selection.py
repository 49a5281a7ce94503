"""Which tests run on PostgreSQL as well, and which start first.

A test gets the mark `database` if it uses the database or a server. A test in a browser does not, because the pages
behind it are tested without one, and nor does a test that picks its own database. The cases of one test mostly make the
same queries, so only the first is marked, and those with values that databases treat differently. To overrule this,
mark a case, a test or a module `database` or `database_independent`.
"""

import os

import pytest

DATABASE_FIXTURES = {"db", "transactional_db"}
SERVER_FIXTURES = {"server", "start_server"}
INDEPENDENT_FIXTURES = {"browser", "postgres", "alone"}


def pytest_configure(config):
    config.addinivalue_line("markers", "database: runs on PostgreSQL and Redis too")
    config.addinivalue_line("markers", "database_independent: PostgreSQL and Redis could not change its outcome")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, to use the time in which tests wait."""
    return os.cpu_count() + 2


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    seen = set()
    for item in filter(_depends_on_database, items):
        if item.function not in seen or _is_awkward(item.callspec.params if hasattr(item, "callspec") else None):
            item.add_marker("database")
        seen.add(item.function)
    # Here pytest picks by mark, and pytest-django moves the tests that use `db` to the front.
    yield
    if hasattr(config, "workerinput"):
        # Files that start servers are the slow ones. With them first, the workers finish together.
        slow = {item.path for item in items if _uses_server(item) or hasattr(item.module, "Server")}
        items.sort(key=lambda item: (item.path not in slow, item.path))


def _depends_on_database(item):
    if item.get_closest_marker("database_independent") or INDEPENDENT_FIXTURES.intersection(item.fixturenames):
        return False
    return (
        item.get_closest_marker("django_db") or DATABASE_FIXTURES.intersection(item.fixturenames) or _uses_server(item)
    )


def _uses_server(item):
    return SERVER_FIXTURES.union(["postgres"]).intersection(item.fixturenames)


def _is_awkward(value):
    """Whether it holds a NUL, text that is long or not ASCII, or a number that may not fit a column."""
    if isinstance(value, dict):
        return _is_awkward(list(value.items()))
    if isinstance(value, list | tuple):
        return any(map(_is_awkward, value))
    if isinstance(value, bytes):
        return _is_awkward(value.decode("latin-1"))
    if isinstance(value, str):
        return len(value) > 200 or not value.isascii() or any(each in value for each in ("\0", "\\u", "%"))
    return isinstance(value, int | float) and not abs(value) < 2**31
