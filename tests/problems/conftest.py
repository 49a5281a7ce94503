import pytest

from tests.problems.stories import Team


@pytest.fixture
def team(api, clock):
    return Team(api())


@pytest.fixture
def taught(team):
    """A team whose route has taught 40 handoffs."""
    team.run(times=40)
    return team
