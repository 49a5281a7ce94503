"""What the reader has chosen on the run page. All of it lives in the URL's query."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from django.http import QueryDict

from dashboard.inbox.upstream import sources_of
from dashboard.runs.relatives import relatives
from handoffs.protocol.json_values import clean
from handoffs.queries.snapshots import Snapshot
from rooms.scene import PROBLEMS, Handoff, Scene, Tone
from rooms.timeline import Window

STATES: dict[str, tuple[str, Callable[[Handoff], bool]]] = {
    "problems": ("In trouble", lambda each: each.tone in PROBLEMS),
    "rejected": ("Rejected", lambda each: each.delivery == "rejected"),
    "unacknowledged": ("Unacknowledged", lambda each: each.delivery == "unacknowledged"),
    "failed": ("Failed", lambda each: each.tone is Tone.FAILED and each.delivery != "rejected"),
    "approval": ("Needs approval", lambda each: each.tone is Tone.APPROVAL),
    "tainted": ("Tainted", lambda each: each.tone is Tone.TAINTED),
    "handled": ("Recovered", lambda each: each.handled and each.tone in PROBLEMS),
    "warned": ("With warnings", lambda each: bool(each.codes) and each.tone not in (*PROBLEMS, Tone.APPROVAL)),
    "waiting": ("Sent", lambda each: each.tone is Tone.WAITING),
    "working": ("Working", lambda each: each.tone is Tone.WORKING),
    "done": ("Done", lambda each: each.tone is Tone.DONE),
}

FILTERS = ("state", "finding", "in", "agent", "source", "target", "tie", "tied_to")
_PLACES = ("path", "path_from", "from", "to", "start", "follow")
_KEYS = (*FILTERS, *_PLACES, "room", "tab", "before", "packet", "members", "after", "calls", "at")


@dataclass(frozen=True)
class Selection:
    """A value that makes no sense is ignored, so an old or mangled link still shows the run."""

    values: dict[str, str]
    opened: tuple[str, ...]
    """The rooms whose lanes are open."""

    @classmethod
    def read(cls, query: QueryDict) -> "Selection":
        values = {key: clean(text) for key in _KEYS if (text := query.get(key))}
        if values.get("state") not in STATES:
            values.pop("state", None)
        if "path" not in values:
            values.pop("path_from", None)
        opened = dict.fromkeys(room for room in query.getlist("open") if room not in query.getlist("close"))
        return cls(values, tuple(opened))

    def number(self, key: str) -> int | None:
        text = self.values.get(key, "")
        return int(text) if text.isdecimal() and len(text) < 19 else None

    @property
    def window(self) -> Window | None:
        try:
            start, end = float(self.values["from"]), float(self.values["to"])
        except (KeyError, ValueError):
            return None
        return (start, end) if 0 <= start < end < 1e12 else None

    @property
    def filtered(self) -> bool:
        return any(key in self.values for key in FILTERS)

    def pairs(self, *without: str) -> list[tuple[str, str]]:
        kept = [(key, value) for key, value in self.values.items() if key not in without]
        return [*kept, *(("open", room) for room in self.opened)]

    def link(self, *without: str, **changes: object) -> str:
        """This selection less some keys and with others changed. The last change may be left empty, to add to."""
        return "?" + urlencode([*self.pairs(*without, *changes), *changes.items()])

    def handoffs(self, scene: Scene, found: Snapshot) -> list[Handoff]:
        """Those that pass the filters."""
        tests: dict[str, Callable[[Handoff, str], bool]] = {
            "state": lambda each, state: STATES[state][1](each),
            "finding": lambda each, code: code in each.codes,
            "in": lambda each, room: room in (each.source_room, each.target_room),
            "agent": lambda each, agent: agent in (each.source, each.target),
            "source": lambda each, room: each.source_room == room,
            "target": lambda each, room: each.target_room == room,
        }
        passed = scene.handoffs
        if (packet_id := self.values.get("tied_to", "")) in found.packets:
            # Addresses of 0.1.0 have the older name.
            tie = self.values.get("tie", "").replace("Poisoned", "Tainted by it")
            if tie == "Led to":
                tied = sources_of(packet_id, found.lineage)
            else:
                tied = set(relatives(found, packet_id).get(tie, ()))
            passed = [each for each in passed if each.id in tied]
        for key, test in tests.items():
            if key in self.values:
                passed = [each for each in passed if test(each, self.values[key])]
        return passed
