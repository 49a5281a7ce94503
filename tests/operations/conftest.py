import pytest

from tests.operations.team import METRICS, Team


@pytest.fixture
def team(postgres, tmp_path):
    made = Team(postgres, tmp_path)
    yield made
    made.kill()


@pytest.fixture
def alone(start_server):
    """Starts a server in the default mode, whatever the other tests run on."""
    return lambda **environment: start_server(DATABASE_URL="", REDIS_URL="", **METRICS | environment)
