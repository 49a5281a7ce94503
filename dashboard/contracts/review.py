"""What a person should know about a contract before relying on it, or storing it in place of the one in force."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from msgspec import structs

from handoffs.formats.contract_files import as_yaml
from handoffs.protocol.contract_changes import weakenings
from handoffs.protocol.contracts import ANYONE, Contract
from handoffs.protocol.json_values import fingerprint, same
from rooms.known_names import KnownNames


@dataclass(frozen=True)
class Review:
    written: Contract
    in_force: Contract | None
    unmatched: list[str]

    @property
    def is_in_force(self) -> bool:
        return self.in_force is not None and self.is_behind and same(self.in_force.body, self.written.body)

    @property
    def is_behind(self) -> bool:
        """Under its own number it would be refused, or would not be the newest and so bind no route."""
        return self.in_force is not None and self.written.version <= self.in_force.version

    @property
    def to_store(self) -> Contract:
        if self.in_force and self.is_behind:
            return structs.replace(self.written, version=self.in_force.version + 1)
        return self.written

    @property
    def weakenings(self) -> list[str]:
        return weakenings(self.in_force, self.written) if self.in_force else []

    @property
    def difference(self) -> list[tuple[str, str]]:
        return difference(self.in_force, self.written) if self.in_force else []

    @property
    def confirmation(self) -> str:
        """What must be sent back to store it, if anything. It lapses when the text or the version in force changes."""
        if not (self.is_behind or self.weakenings or self.unmatched):
            return ""
        return fingerprint([self.written.view(), self.in_force and self.in_force.ref])


def unmatched_ends(contract: Contract, known: KnownNames) -> list[str]:
    ends = dict.fromkeys(contract.body.get("route", {}).values())
    return [warning for end in ends if end != ANYONE and (warning := known.warning(end))]


def difference(before: Contract, after: Contract) -> list[tuple[str, str]]:
    old, new = as_yaml(before.body).splitlines(), as_yaml(after.body).splitlines()
    lines: list[tuple[str, str]] = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [("same" if change == "equal" else "removed", line) for line in old[old_start:old_end]]
        lines += [("added", line) for line in new[new_start:new_end] if change != "equal"]
    return lines
