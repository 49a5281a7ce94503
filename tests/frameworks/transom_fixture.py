"""A plugin and no conftest.py, which the project's own pytest run would import."""

import pytest
from live import Transom


@pytest.fixture(scope="session")
def transom(tmp_path_factory):
    with Transom(tmp_path_factory.mktemp("transom")).serving() as server:
        yield server
