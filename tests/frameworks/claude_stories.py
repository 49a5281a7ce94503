"""A code review on the Claude Agent SDK. Only app_claude_agent_sdk.py runs this, cut off from the network."""

import asyncio
import fcntl
import json
import socket
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import claude_agent_sdk as sdk
from openinference.instrumentation.claude_agent_sdk import ClaudeAgentSDKInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted import INPUT_TOKENS, OUTPUT_TOKENS, answers, spend

MODEL = "claude-sonnet-4-5"
scripts = {}


class Messages(BaseHTTPRequestHandler):
    """Anthropic's Messages API. An agent is known by its system prompt, and its lines are as in scripted.py."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        [script] = [script for name, script in scripts.items() if f"You are the {name}." in str(request["system"])]
        # A failure stays, since the program tries again.
        line = script[0] if isinstance(script[0], int) else script.pop(0)
        time.sleep(0.02)
        if isinstance(line, int):
            error = {"type": "invalid_request_error", "message": "The request was refused."}
            self.answer(line, "application/json", json.dumps({"type": "error", "error": error}))
            return
        spend()
        events = (f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in stream(line))
        self.answer(200, "text/event-stream", "".join(events))

    def answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def stream(line):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    yield "message_start", {"message": message | {"usage": usage}}
    if isinstance(line, str):
        stop, blocks = "end_turn", [({"type": "text", "text": ""}, {"type": "text_delta", "text": line})]
    else:
        stop, blocks = "tool_use", [tool_use(*call) for call in line]
    for index, (block, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": block}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def tool_use(name, arguments):
    block = {"type": "tool_use", "id": f"toolu_{uuid4().hex[:12]}", "name": name, "input": {}}
    return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}


@sdk.tool("diff", "Show the change to a file.", {"file": str})
async def diff(arguments):
    return {"content": [{"type": "text", "text": "+ total = price * count"}]}


def team(lead, **subagents):
    scripts.update(subagents, lead=lead)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Messages)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return sdk.ClaudeAgentOptions(
        model=MODEL,
        system_prompt="You are the lead.",
        agents={name: sdk.AgentDefinition(f"The {name}", f"You are the {name}.") for name in subagents},
        tools=["Agent"],
        mcp_servers={"git": sdk.create_sdk_mcp_server("git", tools=[diff])},
        allowed_tools=["Agent", "mcp__git__diff"],
        env={
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    )


def delegate(name, task):
    return "Agent", {
        "subagent_type": name,
        "description": f"Ask the {name}",
        "prompt": task,
        "run_in_background": False,
    }


READ, REVIEW = delegate("reader", "Say what changed."), delegate("reviewer", "Look for mistakes.")
DIFF = "mcp__git__diff", {"file": "cart.py"}


async def review(lead, **subagents):
    async for _ in sdk.query(prompt="Review the change to cart.py.", options=team(lead, **subagents)):
        pass


async def subagents_in_turn():
    await review([[READ], [REVIEW], "Merge it."], reader=[[DIFF], "It adds a total."], reviewer=["I see none."])


async def subagents_in_parallel():
    await review([[READ, REVIEW], "Merge it."], reader=[[DIFF], "It adds a total."], reviewer=[[DIFF], "I see none."])


async def subagent_in_the_background():
    """The tool returns at once, and the lead is woken when the subagent has finished."""
    lead = [[("Agent", READ[1] | {"run_in_background": True})], "The reader is at work.", "Merge it."]
    await review(lead, reader=[[DIFF], "It adds a total."])


async def subagent_fails():
    await review([[READ], "I could not read it."], reader=[400])


async def unknown_subagent():
    await review([[delegate("tester", "Run the tests.")], "Nobody can test it."], reader=[])


async def two_turns():
    lead = [[READ], "It adds a total.", [REVIEW], "Merge it."]
    async with sdk.ClaudeSDKClient(team(lead, reader=["It adds a total."], reviewer=["I see none."])) as client:
        for request in ("What changed in cart.py?", "Is it right?"):
            await client.query(request)
            async for _ in client.receive_response():
                pass


def start_loopback():
    """A new network namespace has it switched off."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this through app_claude_agent_sdk.py."
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    start_loopback()
    provider, exporter = TracerProvider(resource=Resource({"service.name": "apps"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    ClaudeAgentSDKInstrumentor().instrument(tracer_provider=provider)
    asyncio.run(globals()[sys.argv[1]]())
    Path("spans.pb").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
    print(len(answers))
