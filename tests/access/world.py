"""A project with one of everything that a URL can name, and someone in every role."""

import re
import uuid
from functools import cache
from urllib.parse import urlencode

from django.apps import apps
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from dashboard.accounts import members
from dashboard.accounts.access import Viewer
from dashboard.accounts.models import Membership
from handoffs.actions.tokens import create_token
from handoffs.models import Project, RecordRow, Role, Token
from tests.support.agents import Agents, Api

SECRET = "for-members-only"
"""It is in all of the project's contents, and in none of their ids."""


class Tenant:
    """An empty project. `people` and `tokens` are by role."""

    def __init__(self):
        self.project = Project.objects.create(name=f"project-{uuid.uuid4().hex[:8]}")
        self.people = {role: self._member(role) for role in ("viewer", "approver", "admin")}
        self.tokens = {role: create_token(self.project, Role(role), role)[1] for role in Role.values}

    def _member(self, role):
        client = Client(raise_request_exception=False)
        client.user = User.objects.create_user(f"{role}-{uuid.uuid4().hex[:8]}")
        Membership.objects.create(project=self.project, user=client.user, role=role)
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        return client


class World(Tenant):
    def __init__(self):
        super().__init__()
        project, api = self.project, Api(Client(), self.tokens["admin"])
        admin = Viewer(self.people["admin"].user, project, Role.ADMIN)
        api.put_contract("refunds", payloadSchema={"description": SECRET})
        api.request("PUT", "approval-rules/refunds", {"askedBy": SECRET})
        agents = Agents(api)
        api.post("events", agents.event("run.started", name=SECRET) | {"record": "first"})
        RecordRow.objects.create(project=project, key="first", received=0, body=f'"{SECRET}"')
        packet = agents.hand_off(objective=SECRET, payload={"note": SECRET})
        agents.send("model.called", packet, "coder", model="gpt-4o-mini", input=SECRET, output=SECRET)
        agents.work(packet, "failed", output=SECRET, errorMessage=SECRET)
        escalation = agents.escalate(question=SECRET, proposal={"note": SECRET})
        members.invite(admin, SECRET, Role.VIEWER)
        members.name_deciders(admin, SECRET, [admin.user])
        rule = project.notification_rules.create(
            name=SECRET, triggers="escalation.raised", channel="webhook", url="http://127.0.0.1:1/", destination=SECRET
        )

        post_mortem = project.post_mortems.create(run_id=agents.run)
        post_mortem.comments.create(pk=post_mortem.pk, text=SECRET)
        post_mortem.actions.create(pk=post_mortem.pk, text=SECRET)

        self.examples = {
            "project": project.name,
            "run_id": agents.run,
            "packet_id": packet,
            "escalation_id": escalation,
            "problem_id": api.items("problems")[0]["problemId"],
            "seq": 1,
            "key": "first",
            "framework": "langgraph",
            "name": "refunds",
            "version": 1,
            "secret": "not-a-real-one",
            "member_id": self._member("viewer").user.memberships.get().pk,
            "token_id": create_token(project, Role.VIEWER, SECRET)[0].pk,
            "invitation_id": project.invitations.get().pk,
            "grant_id": project.role_grants.create(kind="group", value=SECRET, role="viewer").pk,
            "deciders_id": project.room_deciders.get().pk,
            "number": post_mortem.pk,
            "call_number": 1,
            "rule_id": rule.pk,
        }
        """By the name of the URL's parameter."""
        named = {"run": agents.run, "runId": agents.run, "packet": packet, "request": escalation}
        self.query = urlencode(named | {"key": "payload", "of": "sent"})

    def url(self, route, **instead):
        values = self.examples | instead
        return "/" + re.sub(r"<(\w+)>", lambda match: str(values[match[1]]), route) + "?" + self.query

    def contents(self):
        """Every row that belongs to the project, to tell whether a request changed anything."""
        rows = {}
        with connection.cursor() as cursor:
            for table, statement in _statements().items():
                cursor.execute(statement, [self.project.pk])
                rows[table] = cursor.fetchall()
        return rows


@cache
def _statements():
    """By table, a query for one project's rows. Building these takes far longer than running them."""
    queries = {"project": Project.objects.filter(pk=1).values()}
    for model in apps.get_models():
        fields = [field.attname for field in model._meta.concrete_fields]
        if "project_id" in fields:
            if model is Token:
                fields.remove("last_used_at")
            queries[model.__name__] = model.objects.filter(project_id=1).order_by("pk").values(*fields)
    return {table: each.query.sql_with_params()[0] for table, each in queries.items()}
