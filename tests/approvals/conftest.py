import pytest
from django.test import Client

from handoffs.actions.tokens import create_token
from handoffs.models import Role
from handoffs.protocol.events import Sender
from tests.support.agents import Api


@pytest.fixture
def admin(api):
    return api("admin")


@pytest.fixture
def token(project):
    """token("ana") is an approver's token of that name. Its maker is a signed-in client."""

    def named(name, maker=None, role=Role.APPROVER):
        person = maker and Sender(maker.user.username, f"user:{maker.user.pk}")
        return Api(Client(), create_token(project, role, name, maker=person)[1])

    return named


@pytest.fixture
def ana(token):
    return token("ana")


@pytest.fixture
def ben(token):
    return token("ben")
