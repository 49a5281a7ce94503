"""Approval rules: which requests they bind, and what a bound request needs."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from handoffs.protocol.fields import Flag, Name, Schema, explain, read_name
from handoffs.protocol.json_schema import UnusableSchema, check_schema, mismatch
from handoffs.protocol.json_values import DECODER, Json, brief, dump
from handoffs.protocol.redaction import holds_redaction
from handoffs.protocol.refusals import Refused
from handoffs.protocol.schema_keywords import unknown_keyword

EVERYONE = "*"
MOST_APPROVALS = 20
LONGEST_EXPIRY_MS = 365 * 86_400_000
_LONGEST_SCHEMA = 20_000
_READS_NO_OTHER_VALUE = {"properties", "required", "type", "title", "description", "$schema", "$comment"}


class ApprovalRule(Struct, rename="camel"):
    name: str
    asked_by: str = EVERYONE
    unless: Any = None
    approvals: int = 1
    allow_edit: bool = True
    people_only: bool = False
    expires_in_ms: int | None = None

    def view(self) -> Json:
        view: Json = msgspec.to_builtins(self)
        return view

    def covers(self, names: Collection[str]) -> bool:
        return self.asked_by == EVERYONE or self.asked_by in names

    def binds(self, proposal: Any) -> bool:
        """Whatever cannot be shown to fit `unless` is bound."""
        if self.unless is None or not isinstance(proposal, dict) or self._may_read_redacted(proposal):
            return True
        try:
            # As the log will hold it: 1e999 is a number when it arrives, and null from then on.
            return mismatch(self.unless, DECODER.decode(dump(proposal)), "proposal") is not None
        except ValueError:
            return True

    def _may_read_redacted(self, proposal: Json) -> bool:
        redacted = {key for key, value in proposal.items() if holds_redaction(value)}
        if not redacted or not isinstance(self.unless, dict):
            return False
        return not self.unless.keys() <= _READS_NO_OTHER_VALUE or not redacted.isdisjoint(
            self.unless.get("properties", ())
        )


class Requirement(Struct, frozen=True, omit_defaults=True):
    """The strictest of each setting, of all the rules that have bound a request."""

    rules: tuple[str, ...] = ()
    approvals: int = 1
    allow_edit: bool = True
    people_only: bool = False

    def tightened(self, rules: Collection[ApprovalRule]) -> "Requirement":
        return Requirement(
            tuple(sorted({*self.rules, *(each.name for each in rules)})),
            max([self.approvals, *(each.approvals for each in rules)]),
            self.allow_edit and all(each.allow_edit for each in rules),
            self.people_only or any(each.people_only for each in rules),
        )


class RuleBody(BaseModel):
    """A misspelt setting is refused, since ignoring it would leave the rule weaker than its author thinks."""

    model_config = ConfigDict(
        extra="forbid",
        alias_generator=AliasGenerator(validation_alias=lambda name: AliasChoices(to_camel(name), name)),
    )
    name: Name | None = Field(None, description="If given, the name in the address")
    asked_by: Name = Field(EVERYONE, description="An agent, a room, or *")
    unless: Schema | None = Field(None, description="A JSON Schema. An object that fits it is not bound.")
    approvals: Annotated[int, Field(strict=True, ge=1, le=MOST_APPROVALS)] = 1
    allow_edit: Flag = True
    people_only: Flag = False
    expires_in_ms: Annotated[int, Field(strict=True, ge=1, le=LONGEST_EXPIRY_MS)] | None = None


def read_rule(name: object, body: Any) -> ApprovalRule:
    try:
        name = read_name(name)
    except ValueError as error:
        raise Refused("invalid_rule", f"A rule's name {error}.") from None
    if not isinstance(body, dict):
        raise Refused("invalid_rule", "A rule must be a JSON object.")
    try:
        given = RuleBody.model_validate(DECODER.decode(dump(body)))
    except ValidationError as error:
        if unknown := [each["loc"][0] for each in error.errors() if each["type"] == "extra_forbidden"]:
            known = ", ".join(map(to_camel, RuleBody.model_fields))
            raise Refused("invalid_rule", f"A rule has no setting {brief(unknown[0], 60)}. It has: {known}.") from None
        raise Refused("invalid_rule", f"{explain(error, 'The rule')}.") from None
    if given.name not in (None, name):
        raise Refused("invalid_rule", f"The body names the rule {given.name}, and the address names {name}.")
    if given.unless is not None:
        if len(dump(given.unless)) > _LONGEST_SCHEMA:
            raise Refused("invalid_rule", f"unless is longer than {_LONGEST_SCHEMA:,} characters.")
        try:
            check_schema(given.unless, "unless")
        except UnusableSchema as error:
            raise Refused("invalid_rule", f"{error}.") from None
        if path := unknown_keyword(given.unless, "unless"):
            raise Refused("invalid_rule", f"{brief(path)} is no keyword of JSON Schema, so it would limit nothing.")
    return ApprovalRule(name, **{key: value for key, value in given if key != "name"})


def rules_in(views: Iterable[Json]) -> list[ApprovalRule]:
    return msgspec.convert(list(views), list[ApprovalRule])
