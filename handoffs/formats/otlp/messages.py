"""A model's messages, from any of the layouts that SDKs and instrumentors write, in one layout."""

from collections.abc import Iterator
from typing import Any

from handoffs.formats.otlp.spans import Span, mapping, mappings, parsed, string
from handoffs.protocol.json_values import Json, dump

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_CALLS = {"tool_call", "tool-call", "tool_use", "function_call"}
_RESULTS = {"tool_call_response", "tool-result", "tool_result", "function_call_output"}
_WRAPPED_CALLS = ("function_call", "functionCall", "toolUse")
_WRAPPED_RESULTS = ("function_response", "functionResponse", "toolResult")
_PLAIN_FIELDS = {"role", "parts", "content", "finish_reason"}
_MOST_ATTRIBUTES = 128
"""The SDKs' default limit. A span that has reached it has lost some of its attributes."""
_MOST_GIVEN = 20


def read_messages(raw: Any, role: str = "user") -> list[Json]:
    """Each is `{"role", "content"}`, with `name`, `toolCalls` and `toolCallId` where it has them."""
    return [message for each in _listed(raw) for message in _message(each, role)]


def last_request(raw: Any) -> str | None:
    """The last thing that the user said."""
    # ADK shows one agent what another did in a user message that starts this way.
    for text in _said_by("user", raw):
        if not text.startswith("For context:"):
            return text
    return None


def answer(raw: Any) -> str | None:
    return next(_said_by("assistant", raw), None)


def given(raw: Any) -> Any:
    """What an agent that starts on these messages was given: a request, or the end of a conversation."""
    latest = _listed(raw)[-_MOST_GIVEN:]
    if latest and (text := _plain_text(latest[-1], "user")) and not text.startswith("For context:"):
        return _arguments(text)
    messages = [each for each in read_messages(latest) if each["role"] != "system"]
    text = messages[-1]["content"] if messages and messages[-1]["role"] == "user" else None
    if text and not text.startswith("For context:"):
        return _arguments(text)
    return {"messages": messages} if messages else None


def inputs(span: Span) -> Any:
    """The messages that a model or an agent was sent, in whatever layout."""
    if found := span.json("gen_ai.input.messages") or span.json("ai.prompt.messages"):
        return found
    if request := mapping(span.json("gcp.vertex.agent.llm_request")):
        return request.get("contents")
    if found := _in_events(span, "gen_ai.input.messages") or _message_events(span):
        return found
    if len(span.attributes) < _MOST_ATTRIBUTES:
        return _flattened(span, "llm.input_messages.") or _flattened(span, "gen_ai.prompt.")
    whole = mapping(span.json("input.value"))
    listed = whole.get("messages") or whole.get("input")
    # LangChain sends a batch of conversations.
    return listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], list) else listed


def outputs(span: Span) -> Any:
    if found := span.json("gen_ai.output.messages") or _in_events(span, "gen_ai.output.messages"):
        return found
    if response := mapping(span.json("gcp.vertex.agent.llm_response")):
        return response.get("content")
    if "ai.operationId" in span.attributes:
        said, calls = span.text("ai.response.text", "ai.response.object"), span.json("ai.response.toolCalls")
        return [{"content": said, "tool_calls": calls}] if said or calls else None
    for event in span.events:
        if event.name == "gen_ai.choice":
            return [{"content": _json_or_text(event.attributes.get("message"))}]
    return _flattened(span, "llm.output_messages.") or _flattened(span, "gen_ai.completion.")


def instructions(span: Span) -> list[Json]:
    """The system prompt, where it is kept apart from the messages."""
    config = mapping(mapping(span.json("gcp.vertex.agent.llm_request")).get("config"))
    said = span.attributes.get("gen_ai.system_instructions") or config.get("system_instruction")
    said = said or _in_events(span, "gen_ai.system_instructions")
    return [each for each in read_messages([{"content": _json_or_text(said)}], "system") if each["content"]]


def _listed(raw: Any) -> list[Any]:
    return raw if isinstance(raw, list) else [raw] if raw else []


def _said_by(role: str, raw: Any) -> Iterator[str]:
    """The latest first. Frameworks repeat the whole history on every span, so no more of it is read than is needed."""
    for each in reversed(_listed(raw)):
        if text := _plain_text(each, role):
            yield text
        elif (fields := _fields(each)) is not None and _role(fields, role) == role:
            yield from (said["content"] for said in _message(each, role) if said["role"] == role and said["content"])


def _plain_text(raw: Any, role: str) -> str | None:
    """Of a message in this role that is one text and nothing else, as most are."""
    if type(raw) is not dict or raw.get("role") != role or not raw.keys() <= _PLAIN_FIELDS:
        return None
    body = raw.get("parts") or raw.get("content")
    if type(body) is list and len(body) == 1 and type(part := body[0]) is dict:
        body = part.get("content") if len(part) == 2 and part.get("type") == "text" else None
    return body if type(body) is str else None


def _fields(raw: Any) -> Json | None:
    if isinstance(raw, dict):
        # LangChain wraps a message in one of two ways.
        return mapping(raw.get("kwargs") or raw.get("data")) or raw
    if isinstance(raw, list) and len(raw) == 2:
        return {"role": raw[0], "content": raw[1]}
    return {"content": raw} if isinstance(raw, str) else None


def _role(fields: Json, default: str) -> str:
    kind = string(fields.get("type"))
    stated = string(fields.get("role")) or (kind if kind in ("human", "ai", "system", "tool") else default)
    return "assistant" if kind in _CALLS else _ROLES.get(stated, stated)


def _message(raw: Any, role: str) -> Iterator[Json]:
    if (fields := _fields(raw)) is None:
        return
    kind = string(fields.get("type"))
    body = [fields] if kind in _CALLS or kind in _RESULTS else fields.get("parts") or fields.get("content")
    texts, calls, results = [], [*map(_call, mappings(fields.get("tool_calls")))], []
    for part in _listed(body):
        if not isinstance(part, dict):
            texts.append(part if isinstance(part, str) else dump(part))
        elif len(part) == 2 and part.get("type") == "text" and (text := string(part.get("content", part.get("text")))):
            texts.append(text)
        elif call := _unwrapped(part, _CALLS, _WRAPPED_CALLS):
            calls.append(_call(call))
        elif result := _unwrapped(part, _RESULTS, _WRAPPED_RESULTS):
            results.append(_result(result))
        elif not part.get("thought") and part.get("type") not in ("reasoning", "thinking"):
            texts.append(string(part.get("text")) or string(part.get("content")) or _other(part))
    yield from results
    if texts or calls or not results:
        role = _role(fields, role)
        more = {"name": string(fields.get("name")), "toolCalls": calls, "toolCallId": fields.get("tool_call_id")}
        yield {"role": role, "content": "\n".join(filter(None, texts)) or None, **{k: v for k, v in more.items() if v}}


def _other(part: Json) -> str:
    """An image or a file is named, and a structured answer is kept."""
    kind = string(part.get("type"))
    return (
        "" if kind in ("text", "input_text", "output_text") or "text" in part else f"[{kind}]" if kind else dump(part)
    )


def _unwrapped(part: Json, kinds: set[str], wrappers: tuple[str, ...]) -> Json | None:
    if string(part.get("type")) in kinds:
        return part
    return next(filter(None, (mapping(part.get(name)) for name in wrappers)), None)


def _first(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _call_id(fields: Json) -> str | None:
    return string(_first(fields, "call_id", "toolCallId", "toolUseId", "tool_use_id", "id"))


def _call(fields: Json) -> Json:
    function = mapping(fields.get("function")) or fields
    name, arguments = _first(function, "name", "toolName"), _first(function, "arguments", "args", "input")
    return {"id": _call_id(fields), "name": string(name), "arguments": _arguments(arguments)}


def _result(fields: Json) -> Json:
    said = _first(fields, "response", "result", "output", "content")
    texts = [string(each.get("text")) for each in mappings(said)]
    said = "\n".join(filter(None, texts)) if texts and all(texts) else said
    text = said if said is None or isinstance(said, str) else dump(said)
    return {"role": "tool", "content": text, "toolCallId": _call_id(fields)}


def _arguments(raw: Any) -> Any:
    found = parsed(raw) if isinstance(raw, str) and raw.startswith(("{", "[")) else None
    return raw if found is None else found


def _json_or_text(raw: Any) -> Any:
    found = _arguments(raw)
    return found if isinstance(found, list) else raw


def _in_events(span: Span, name: str) -> Any:
    return next((_arguments(each.attributes[name]) for each in span.events if name in each.attributes), None)


def _message_events(span: Span) -> list[Json]:
    """The GenAI conventions once had an event for each message, such as `gen_ai.user.message`."""
    return [
        {"role": event.name.split(".")[1], "content": _json_or_text(event.attributes.get("content"))}
        for event in span.events
        if event.name.startswith("gen_ai.") and event.name.endswith(".message")
    ]


def _flattened(span: Span, prefix: str) -> list[Any]:
    """Attributes such as `llm.input_messages.0.message.content`, as a list."""
    tree: Json = {}
    for name, said in span.attributes.items():
        if name.startswith(prefix):
            *path, last = (key for key in name[len(prefix) :].split(".")[:8] if key not in _WRAPPERS)
            branch = tree
            for key in path:
                branch = mapping(branch.setdefault(key, {}))
            branch["content" if last == "contents" else last] = said
    return [_unflattened(each) for each in _numbered(tree)]


_WRAPPERS = {"message", "message_content", "tool_call"}


def _numbered(tree: Any) -> list[Json]:
    keys = sorted((key for key in mapping(tree) if key.isdecimal()), key=lambda key: (len(key), key))
    return mappings([tree[key] for key in keys])


def _unflattened(message: Json) -> Json:
    parts = _numbered(message.get("contents")) or message.get("content")
    return message | {"content": parts, "tool_calls": _numbered(message.get("tool_calls"))}
