"""A contract: what the packets that it binds must carry, and what happens to one that does not."""

import difflib
from typing import Annotated, Any

from msgspec import Struct
from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from handoffs.protocol import event_schemas
from handoffs.protocol.fields import Flag, Milliseconds, Name, OnViolation, Schema, Text, explain, lenient, read_name
from handoffs.protocol.json_schema import UnusableSchema, check_schema
from handoffs.protocol.json_values import Json, brief
from handoffs.protocol.refusals import Refused

ANYONE = "*"
MAX_VERSION = 2**31 - 1


class Route(TypedDict, total=False):
    source: Name
    target: Name


class ContractBody(TypedDict, total=False):
    description: Text
    route: Annotated[Route, lenient(Route)]
    onViolation: OnViolation
    payloadSchema: Schema
    outputSchema: Schema
    require: list[Name]
    tools: list[Text]
    evidenceRequired: Flag
    ackTimeoutMs: Milliseconds
    timeoutMs: Milliseconds
    requireApproval: Flag


_BODY = event_schemas.reader(ContractBody)


class Contract(Struct, frozen=True):
    name: str
    version: int
    body: Json
    since: int = 0
    """The last seq of the log when it was stored."""

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    def covers(self, sources: set[str], targets: set[str]) -> bool:
        """Whether its route runs between these two ends, each given as an agent's name and its rooms."""
        route = self.body.get("route")
        return route is not None and all(
            route.get(end, ANYONE) == ANYONE or route[end] in names
            for end, names in (("source", sources), ("target", targets))
        )

    def view(self) -> Json:
        return {"name": self.name, "version": self.version, **self.body}


def read_contract(name: Any, version: Any, body: Any) -> Contract:
    written = {"name": name, "version": version}
    try:
        name = read_name(name)
    except ValueError as error:
        raise Refused("invalid_contract", f"A contract's name {error}") from None
    if "@" in name:
        raise Refused("invalid_contract", 'A contract\'s name cannot hold "@", which introduces its version')
    digits = brief(version, 40).removesuffix(".0")
    if not digits.isdecimal() or (version := int(digits)) > MAX_VERSION:
        raise Refused("invalid_contract", f"Contract {name}: version must be a whole number, not {digits}")
    subject = f"Contract {name}@{version}"
    try:
        body = _BODY.validate_python(body)
        for field in ("payloadSchema", "outputSchema"):
            if field in body:
                check_schema(body[field], field)
    except ValidationError as error:
        raise Refused("invalid_contract", explain(error, subject)) from None
    except UnusableSchema as error:
        raise Refused("invalid_contract", f"{subject}: {error}") from None
    # A contract may be sent back as the API shows it.
    body = {key: value for key, value in body.items() if (key, value) not in written.items()}
    _refuse_unknown(body, ContractBody, subject, "")
    _refuse_unknown(body.get("route", {}), Route, subject, "route.")
    if "require" in body:
        body["require"] = [_packet_field(field) for field in body["require"]]
    return Contract(name, version, body)


def split_ref(ref: str) -> tuple[str, int | None]:
    """`name@version`, or `name` for the newest."""
    name, at, version = ref.rpartition("@")
    return (name, int(version)) if at and version.isdecimal() and len(version) <= 10 else (ref, None)


def _refuse_unknown(body: Json, shape: type, subject: str, root: str) -> None:
    # A misspelt requireApproval that was kept in silence would let payments through.
    for field in body.keys() - shape.__annotations__.keys():
        close = difflib.get_close_matches(field[:100], shape.__annotations__, 1)
        hint = f"; did you mean {close[0]}?" if close else f"; the fields are {', '.join(shape.__annotations__)}"
        raise Refused("invalid_contract", f"{subject}: {root}{brief(field, 60)} is not a field{hint}")


def _packet_field(path: str) -> str:
    """The protocol's fields may be written in snake_case. What lies inside users' own data is left alone."""
    known = (
        event_schemas.Created.__annotations__
        | event_schemas.Meta.__annotations__
        | event_schemas.Budget.__annotations__
    )
    parts = path.split(".")
    for index, part in enumerate(parts[: 2 if parts[0] in ("meta", "budget") else 1]):
        if to_camel(part) in known:
            parts[index] = to_camel(part)
    return ".".join(parts)


def body_schema() -> Json:
    """A contract's JSON Schema, in one piece."""
    schema: Json = _BODY.json_schema()
    schema["properties"]["route"] = schema.pop("$defs")["Route"]
    return schema
