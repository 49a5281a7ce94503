"""Many waiting agents in one thread, each with its own connection. A client library would cost too much."""

import asyncio
import base64
import json
import os

from websockets.frames import Frame, Opcode

from tests.support.agents import Agents


class Crowd:
    """Each of `socket`, `poll` and `hook` waits for one decision, and returns what it was told."""

    def __init__(self, server, api):
        self.server, self.api = server, api
        self.connected = 0

    def escalate(self, count, **details):
        """Each in a run of its own."""
        stories = [Agents() for _ in range(count)]
        ids = [story.escalate(proposal={"amount": 900}, **details) for story in stories]
        assert self.api.post("events", [story.events[0] for story in stories]).json()["accepted"] == count
        return ids

    async def socket(self, escalation, ping_seconds=20):
        reader, writer = await self._connect()
        key = base64.b64encode(os.urandom(16)).decode()
        upgrade = f"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}"
        writer.write(self._head("GET /ws/v1/events", upgrade))

        def ping():
            if not writer.is_closing():
                writer.write(Frame(Opcode.PING, b"ping").serialize(mask=True))
                asyncio.get_running_loop().call_later(ping_seconds, ping)

        try:
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 101"), head
            writer.write(Frame(Opcode.TEXT, json.dumps({"watch": [escalation]}).encode()).serialize(mask=True))
            self.connected += 1
            ping()
            while True:
                kind, length = await reader.readexactly(2)
                data = await reader.readexactly(
                    int.from_bytes(await reader.readexactly(2)) if length == 126 else length
                )
                if kind & 15 == Opcode.TEXT:
                    return json.loads(data)
                if kind & 15 == Opcode.CLOSE:
                    return {"closed": int.from_bytes(data[:2])}
                if kind & 15 == Opcode.PING:
                    writer.write(Frame(Opcode.PONG, data).serialize(mask=True))
        finally:
            writer.close()

    async def poll(self, escalation, query="wait=60"):
        reader, writer = await self._connect()
        self.connected += 1
        try:
            while True:
                writer.write(self._head(f"GET /api/v1/escalations/{escalation}?{query}", "Accept: */*"))
                if (view := await _reply(reader)).get("state") != "open":
                    return view
        finally:
            writer.close()

    async def hook(self, session, timeout=600):
        asked = {"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": "make"}}
        return await self.post(f"hooks/claude-code?timeout={timeout}", {"session_id": session, **asked})

    async def post(self, path, body):
        content = json.dumps(body).encode()
        reader, writer = await self._connect()
        try:
            writer.write(self._head(f"POST /api/v1/{path}", f"Content-Length: {len(content)}") + content)
            return await _reply(reader)
        finally:
            writer.close()

    def _connect(self):
        return asyncio.open_connection("127.0.0.1", self.server.port)

    def _head(self, request, more):
        lines = [f"{request} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {self.api.token}", more, "", ""]
        return "\r\n".join(lines).encode()


async def _reply(reader):
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    return json.loads(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))


async def until(check):
    """`check` may block. The caller sets the time limit."""
    while not await asyncio.to_thread(check):
        await asyncio.sleep(0.05)
