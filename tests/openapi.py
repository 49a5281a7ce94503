"""`python -m tests.openapi` writes docs/openapi.json again, unless the API has changed in a way that breaks callers."""

import json
import os
import sys
from functools import cache
from pathlib import Path

DOCUMENT = Path(__file__).resolve().parents[1] / "docs/openapi.json"
RELEASED = sorted(Path(__file__).parent.glob("data/released/*/openapi.json"))
"""The document as each release served it. These are never written again."""

_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def current():
    return json.loads(_current_text())


@cache
def _current_text():
    from dashboard.api.routes import api

    return json.dumps(api.get_openapi_schema())


def breaking_changes(old, new):
    """What a caller written against the old document could trip over. Adding routes, fields and values is fine."""
    problems = list(_components(old["components"], new["components"]))
    old, new = _inlined(old["paths"], old), _inlined(new["paths"], new)
    return problems + [
        f"{method.upper()} {path}: {problem}"
        for path, operations in old.items()
        for method, before in operations.items()
        for problem in _operation(before, new.get(path, {}).get(method))
    ]


def _components(old, new):
    """Generated clients name their classes after the schemas."""
    yield from (f"the schema {name} is gone" for name in old["schemas"] if name not in new["schemas"])
    for name, scheme in old["securitySchemes"].items():
        if new["securitySchemes"].get(name) != scheme:
            yield f"the security scheme {name} has changed"


def _inlined(node, document, within=()):
    if isinstance(node, list):
        return [_inlined(each, document, within) for each in node]
    if not isinstance(node, dict):
        return node
    if isinstance(reference := node.get("$ref"), str):
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        return {} if reference in within else _inlined(target, document, (*within, reference))
    return {key: _inlined(each, document, within) for key, each in node.items()}


def _operation(old, new):
    if new is None:
        yield "it is gone"
        return
    if new["operationId"] != old["operationId"]:
        yield f"it is no longer called {old['operationId']}"
    if new.get("security") and not old.get("security"):
        yield "it now needs a token"
    elif new.get("security") and any(each not in new["security"] for each in old["security"]):
        yield "it no longer takes the same token"
    yield from _schema(_parameters(old), _parameters(new), "parameters", is_request=True)
    if new.get("requestBody", {}).get("required") and not old.get("requestBody", {}).get("required"):
        yield "it now needs a body"
    yield from _content(old.get("requestBody", {}), new.get("requestBody", {}), "body", is_request=True)
    for status, reply in old["responses"].items():
        if status in new["responses"]:
            yield from _content(reply, new["responses"][status], status, is_request=False)
        elif status.startswith("2"):
            yield f"it no longer answers {status}"


def _parameters(operation):
    named = {f"{each['name']} in {each['in']}": each for each in operation.get("parameters", ())}
    required = [name for name, each in named.items() if each.get("required")]
    return {"properties": {name: each["schema"] for name, each in named.items()}, "required": required}


def _content(old, new, place, is_request):
    for media_type, before in old.get("content", {}).items():
        if after := new.get("content", {}).get(media_type):
            yield from _schema(before.get("schema", {}), after.get("schema", {}), place, is_request)
        elif after is None:
            yield f"{place} is no longer {media_type}"


def _schema(old, new, place, is_request):
    """All that was a valid request must stay valid, and all that is now a reply must have been one before."""
    old, new = (each if isinstance(each, dict) else {} for each in (old, new))
    given, taken = (old, new) if is_request else (new, old)
    if is_request and "default" in old and new.get("default") != old["default"]:
        yield f"{place} has changed its default"
    if is_request and new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield f"{place} no longer takes other fields"
    if "anyOf" in old or "anyOf" in new:
        for one in given.get("anyOf", [given]):
            pairs = [(one, other) if is_request else (other, one) for other in taken.get("anyOf", [taken])]
            yield from min((list(_schema(*pair, place, is_request)) for pair in pairs), key=len)
        return
    if "type" in taken and (given.get("type"), taken["type"]) not in ((taken["type"],) * 2, ("integer", "number")):
        yield f"{place} has changed its type"
    if "enum" in new and (is_request or "enum" in old) and not set(old.get("enum", [object()])) <= set(new["enum"]):
        yield f"{place} has lost a value"
    for bound in (*_FLOORS, *_CEILINGS, "pattern", "const"):
        if bound in taken and not _is_within(bound, given.get(bound), taken[bound]):
            yield f"{place} has changed its {bound}"
    for name in sorted(set(taken.get("required", ())).difference(given.get("required", ()))):
        yield f"{place}.{name} is now {'required' if is_request else 'optional'}"
    for name, before in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from _schema(before, new["properties"][name], f"{place}.{name}", is_request)
        else:
            yield f"{place}.{name} is gone"
    for part in ("items", "additionalProperties"):
        if isinstance(taken.get(part), dict):
            yield from _schema(old.get(part), new.get(part), f"{place}[]", is_request)


def _is_within(bound, given, taken):
    if given is None or bound in ("pattern", "const"):
        return given == taken
    return given >= taken if bound in _FLOORS else given <= taken


def main():
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    document = current()
    problems = [problem for each in RELEASED for problem in breaking_changes(json.loads(each.read_text()), document)]
    if problems:
        sys.exit("\n".join(["This would break callers:", *problems]))
    DOCUMENT.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    main()
