"""Agents for tests: a short way to tell a run's story through the HTTP API, in this process or to a real server."""

import json
import uuid
from urllib.parse import quote

START = 1_790_000_000


class Api:
    """Wraps Django's test client or an httpx client, with a token."""

    def __init__(self, client, token):
        self.client, self.token = client, token
        self.headers = {"Authorization": f"Bearer {token}"}

    def request(self, method, path, body=None, headers=None):
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        path = path if path.startswith("/") else f"/api/v1/{path}"
        headers = {**self.headers, **(headers or {})}
        if hasattr(self.client, "generic"):
            return self.client.generic(
                method, path, content, headers.pop("Content-Type", "application/json"), headers=headers
            )
        return self.client.request(method, path, content=content, headers=headers)

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def read(self, path):
        reply = self.get(path)
        assert reply.status_code == 200, reply.content
        return reply.json()

    def items(self, path):
        found, cursor = [], ""
        while cursor is not None:
            page = self.read(f"{path}{'&' if '?' in path else '?'}limit=1000{cursor and '&cursor=' + cursor}")
            found, cursor = found + page["items"], page["next"]
        return found

    def decide(self, escalation_id, decision, **fields):
        return self.post(f"escalations/{quote(escalation_id, safe='')}/decision", {"decision": decision, **fields})

    def put_contract(self, name, version=1, **body):
        return self.request("PUT", f"contracts/{name}/{version}", body)


class Agents:
    """Each call sends one event, a second after the last. With no `api`, the events only pile up in `events`."""

    def __init__(self, api=None, run=None):
        self.api = api
        self.run = run or f"run-{uuid.uuid4().hex[:8]}"
        self.events = []
        self.seconds = 0
        self._targets = {}

    def event(self, kind, packet=None, actor=None, **details):
        """Build an event without sending it."""
        self.seconds += 1
        actor = actor or self._targets.get(packet)
        envelope = {"eventId": uuid.uuid4().hex, "event": kind, "runId": self.run, "packetId": packet, "actor": actor}
        return {**envelope, "timestamp": START + self.seconds, "details": details}

    def send(self, kind, packet=None, actor=None, **details):
        event = self.event(kind, packet, actor, **details)
        self.events.append(event)
        if self.api:
            receipt = self.api.post("events", event).json()
            assert receipt.get("refused") == [], receipt
        return event

    def refusal(self, kind, packet=None, actor=None, **details):
        """Send an event that should be refused, and return why."""
        (refused,) = self.api.post("events", self.event(kind, packet, actor, **details)).json()["refused"]
        return refused

    def hand_off(self, source="planner", target="coder", **fields):
        packet = f"{self.run}-p{len(self._targets) + 1}"
        self._targets[packet] = target
        terms = {"objective": f"Write part {len(self._targets)} of the report", "expectedOutput": "A page of Markdown"}
        self.send("packet.created", packet, source, target=target, **terms | fields)
        return packet

    def acknowledge(self, packet, actor=None, **details):
        self.send("packet.acknowledged", packet, actor, **details)

    def end(self, packet, status="completed", actor=None, **result):
        self.send("packet.terminal", packet, actor, finalStatus=status, **result)

    def work(self, packet, status="completed", **result):
        self.acknowledge(packet)
        self.end(packet, status, **result)

    def say(self, agent, text):
        self.send("message.posted", None, agent, text=text)

    def escalate(self, packet=None, question="Refund 900 EUR?", actor=None, **details):
        escalation = f"{self.run}-x{len(self.events)}"
        actor = actor or self._targets.get(packet, "clerk")
        self.send("escalation.raised", packet, actor, escalationId=escalation, question=question, **details)
        return escalation

    def packet(self, packet):
        return self.api.read(f"packets/{quote(packet, safe='')}")

    def findings(self, packet):
        return {finding["code"] for finding in self.packet(packet)["findings"]}

    def escalation(self, escalation):
        return self.api.read(f"escalations/{quote(escalation, safe='')}")

    def first_break(self):
        return self.api.read(f"runs/{quote(self.run, safe='')}")["firstBreak"]
