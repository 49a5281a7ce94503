"""What one version of a contract may let through that another did not."""

from collections.abc import Iterator
from typing import Any

from handoffs.protocol.contracts import ANYONE, Contract
from handoffs.protocol.json_values import Json, brief, dump, same

_STRICTNESS = ("warn", "escalate", "reject")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_ANNOTATIONS = ("title", "description", "examples", "default", "$comment")
_REINTERPRETING = ("$schema", "$ref", "prefixItems", "patternProperties", "minContains", "nullable")


def weakenings(old: Contract, new: Contract) -> list[str]:
    """A change to a schema counts unless it is plainly stricter, as that cannot be decided in general."""
    return list(_weakenings(old.body, new.body))


def _weakenings(old: Json, new: Json) -> Iterator[str]:
    if "route" in old and "route" not in new:
        yield "It has no route, so it binds only handoffs that name it."
    elif "route" in old:
        for end in ("source", "target"):
            before, after = old["route"].get(end, ANYONE), new["route"].get(end, ANYONE)
            if after not in (before, ANYONE):
                yield _change(f"route.{end}", before, after)
    before, after = old.get("onViolation", "warn"), new.get("onViolation", "warn")
    if _STRICTNESS.index(after) < _STRICTNESS.index(before):
        yield _change("onViolation", before, after)
    for field in ("requireApproval", "evidenceRequired"):
        if old.get(field) and not new.get(field):
            yield _change(field, True, None)
    for field in ("ackTimeoutMs", "timeoutMs"):
        if old.get(field) and not 0 < new.get(field, 0) <= old[field]:
            yield _change(field, old[field], new.get(field))
    if not set(old.get("require", ())) <= set(new.get("require", ())):
        yield _change("require", old["require"], new.get("require"))
    if "tools" in old and ("tools" not in new or not set(new["tools"]) <= set(old["tools"])):
        yield _change("tools", old["tools"], new.get("tools"))
    for field in ("payloadSchema", "outputSchema"):
        if field in old:
            yield from _loosenings(field, old[field], new.get(field))


def _loosenings(path: str, old: Any, new: Any) -> Iterator[str]:
    if same(old, new) or old is True or new is False:
        return
    if not isinstance(old, dict) or not isinstance(new, dict) or '"unevaluated' in dump(old):
        yield _change(path, old, new)
        return
    for key in (key for key in _REINTERPRETING if key in new and key not in old):
        yield _change(f"{path}.{key}", None, new[key])
    for key, before in old.items():
        after, inner = new.get(key), f"{path}.{key}"
        if key in ("items", "additionalProperties"):
            yield from _loosenings(inner, before, after)
        elif key == "properties" and after is not None:
            for name, schema in before.items():
                yield from _loosenings(f"{inner}.{name}", schema, after.get(name))
        elif key not in _ANNOTATIONS and not (key in new and _is_as_strict(key, before, after)):
            yield _change(inner, before, after)
    for name in sorted(new.get("properties", {}).keys() - old.get("properties", {}).keys()):
        others = old.get("additionalProperties", True)
        yield from _loosenings(f"{path}.properties.{name}", others, new["properties"][name])


def _is_as_strict(keyword: str, old: Any, new: Any) -> bool:
    if keyword in _UPPER_BOUNDS + _LOWER_BOUNDS and not isinstance(old, bool):
        return bool(new <= old if keyword in _UPPER_BOUNDS else new >= old)
    if keyword == "required":
        return set(old) <= set(new)
    if keyword == "enum":
        return set(map(dump, new)) <= set(map(dump, old))
    return same(old, new)


def _change(path: str, old: Any, new: Any) -> str:
    if old is None:
        return f"{path} is new, and may change what the rest means."
    return f"{path} was {brief(old, 80)}, and is {'gone' if new is None else f'now {brief(new, 80)}'}."
