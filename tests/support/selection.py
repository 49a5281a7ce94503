"""Which tests run on PostgreSQL as well, and which start first.

A test gets the mark `database` if it uses the database or a server. A test in a browser does not, because the pages
behind it are tested without one, and nor does a test that picks its own database. To overrule this, mark a test or
a module `database` or `database_independent`.
"""

import pytest

DATABASE_FIXTURES = {"db", "transactional_db"}
SERVER_FIXTURES = {"server", "start_server"}
INDEPENDENT_FIXTURES = {"browser", "postgres", "alone"}


def pytest_configure(config):
    config.addinivalue_line("markers", "database: runs on PostgreSQL and Redis too")
    config.addinivalue_line("markers", "database_independent: PostgreSQL and Redis could not change its outcome")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _depends_on_database(item):
            item.add_marker("database")
    # Here pytest picks by mark, and pytest-django moves the tests that use `db` to the front.
    yield
    if hasattr(config, "workerinput"):
        # Files that start servers are the slow ones. With them first, the workers finish together.
        slow = {item.path for item in items if _uses_server(item)}
        items.sort(key=lambda item: item.path not in slow)


def _depends_on_database(item):
    if item.get_closest_marker("database_independent") or INDEPENDENT_FIXTURES.intersection(item.fixturenames):
        return False
    return (
        item.get_closest_marker("django_db") or DATABASE_FIXTURES.intersection(item.fixturenames) or _uses_server(item)
    )


def _uses_server(item):
    return SERVER_FIXTURES.union(["postgres"]).intersection(item.fixturenames) or hasattr(item.module, "Server")
