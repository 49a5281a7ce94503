"""The agents and rooms that a project has seen, so that a rule is not written for a name that matches nothing."""

from dataclasses import dataclass
from unicodedata import normalize

from handoffs.models import PRESENCE, EscalationRow, PacketRow, PresenceRow
from handoffs.store.placements import placements
from rooms.models import room_labels

_LOOK_BACK = 20_000
_MOST_OFFERED = 500


@dataclass(frozen=True)
class KnownNames:
    names: frozenset[str]
    """An agent that has joined no room is in one of its own name, so agents and rooms are not kept apart."""
    labels: dict[str, str]

    def meant_by(self, typed: str) -> str:
        """The one known name that this is, but for capitals, or is the shown name of. Otherwise it is left as typed."""
        if typed in self.names:
            return typed
        alike = {name for name, shown in self._shown.items() if _folded(typed) in (_folded(name), _folded(shown))}
        return alike.pop() if len(alike) == 1 else typed

    def warning(self, name: str) -> str | None:
        if name in self.names:
            return None
        unknown = f"No agent or room called “{name}” has been seen lately"
        meant = self.meant_by(name)
        return f"{unknown}." if meant == name else f"{unknown}. Rules must use the name that agents send: “{meant}”."

    @property
    def offered(self) -> list[tuple[str, str]]:
        """Each name, and what the pages call it."""
        return sorted(self._shown.items())[:_MOST_OFFERED]

    @property
    def _shown(self) -> dict[str, str]:
        return {name: name for name in self.names} | self.labels


def known_names(project_id: int) -> KnownNames:
    packets = PacketRow.objects.filter(project_id=project_id, received__isnull=False).order_by("-received")
    names = {end for ends in packets.values_list("source", "target")[:_LOOK_BACK] for end in ends if end}
    presences = PresenceRow.objects.filter(project_id=project_id).order_by("-pk")
    for state in presences.values_list("state", flat=True)[:_LOOK_BACK]:
        presence = PRESENCE.decode(state)
        names.update([presence.agent, *presence.rooms])
    asked = EscalationRow.objects.filter(project_id=project_id).order_by("-raised_seq")
    names.update(filter(None, asked.values_list("asker", flat=True)[:_LOOK_BACK]))
    names.update(placements(project_id).values())
    return KnownNames(frozenset(names), room_labels(project_id))


def _folded(name: str) -> str:
    return normalize("NFKC", name).casefold()
