"""Scripted models. Every answer comes from gpt-4o-mini and costs 100 tokens in and 20 out."""

import json
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

MODEL, INPUT_TOKENS, OUTPUT_TOKENS = "gpt-4o-mini", 100, 20
answers = []
_scripts = {}


def spend():
    """A model that an app scripts for itself calls this for each answer."""
    answers.append(MODEL)


def openai_url(*lines):
    """The base URL of an OpenAI API (Chat Completions and Responses) on loopback that gives these replies in turn.

    A line is an answer, a list of (tool, arguments), or an HTTP status to fail with.
    """
    remaining = iter(lines)
    return openai_url_for(lambda request: next(remaining))


def openai_url_for(reply):
    """As `openai_url`, with a function from the request's body to a line."""
    key = uuid4().hex
    _scripts[key] = reply
    return f"http://127.0.0.1:{_server().server_port}/{key}/v1"


@cache
def _server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _OpenAI)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class _OpenAI(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        line = _scripts[self.path.split("/")[1]](request)
        time.sleep(0.02)
        if isinstance(line, int):
            self.answer(line, "application/json", json.dumps({"error": {"message": "The model is overloaded."}}))
            return
        spend()
        (self.response if self.path.endswith("/responses") else self.completion)(request, line)

    def response(self, request, line):
        if isinstance(line, list):
            calls = [_tool_call(index, *call) for index, call in enumerate(line)]
            output = [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls]
        else:
            content = [{"type": "output_text", "text": line, "annotations": []}]
            output = [{"type": "message", "role": "assistant", "content": content}]
        whole = {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": 1,
            "model": MODEL,
            "status": "completed",
            "instructions": request.get("instructions"),
            "output": [item | {"id": f"item_{uuid4().hex[:12]}", "status": "completed"} for item in output],
            "tools": request.get("tools", []),
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": OUTPUT_TOKENS,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }
        if request.get("stream"):
            event = {"type": "response.completed", "sequence_number": 0, "response": whole}
            self.answer(200, "text/event-stream", f"event: response.completed\ndata: {json.dumps(event)}\n\n")
        else:
            self.answer(200, "application/json", json.dumps(whole))

    def completion(self, request, line):
        message, finish = {"role": "assistant", "content": line}, "stop"
        if isinstance(line, list):
            calls = [_tool_call(index, *call) for index, call in enumerate(line)]
            message, finish = message | {"content": None, "tool_calls": calls}, "tool_calls"
        head = {"id": f"chatcmpl-{uuid4().hex}", "created": 1, "model": MODEL}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        if request.get("stream"):
            parts = [
                {"choices": [{"index": 0, "delta": message}]},
                {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
                {"choices": [], "usage": usage},
            ]
            chunks = [json.dumps(head | {"object": "chat.completion.chunk"} | part) for part in parts]
            self.answer(200, "text/event-stream", "".join(f"data: {each}\n\n" for each in [*chunks, "[DONE]"]))
        else:
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}
            self.answer(200, "application/json", json.dumps(whole))

    def answer(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def _tool_call(index, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"index": index, "id": f"call_{uuid4().hex[:12]}", "type": "function", "function": function}
