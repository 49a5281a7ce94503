"""The part of a post-mortem that the log alone tells."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dashboard.display.json_preview import Preview, preview
from dashboard.display.numbers import NO_DATA, money, usage_in_words, whole
from handoffs.actions.escalations import views
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.json_values import Json
from handoffs.protocol.packets import Finding
from handoffs.protocol.terms import is_empty
from handoffs.protocol.timestamps import SECOND
from handoffs.protocol.usage import Usage, total
from handoffs.queries.missing_keys import missing_key
from handoffs.queries.packet_details import PacketDetail, details_of
from handoffs.queries.snapshots import Snapshot
from handoffs.queries.verdicts import is_disputed, verdicts_by_people
from rooms.durations import roughly
from rooms.first_break import describe_break
from rooms.floor_plan import FloorPlan, floor_plan
from rooms.scene import Handoff
from rooms.scene_builder import build_scene
from rooms.timeline import Timeline, timeline

_GIVEN = {
    "objective": "Objective",
    "constraints": "Constraints",
    "payload": "Payload",
    "inputs": "Inputs",
    "evidence": "Evidence",
    "references": "References",
    "tools": "May call",
    "expectedOutput": "Expected output",
    "acceptanceCriteria": "Acceptance criteria",
    "outputSchema": "Output schema",
    "contracts": "Contracts that applied",
}
_RETURNED = {
    "finalStatus": "Ended as",
    "resultSummary": "Summary",
    "errorMessage": "Error",
    "output": "Output",
    "evidence": "Evidence",
    "claims": "Claims",
    "unknowns": "Unknowns",
    "needs": "Needs",
    "confidence": "Confidence",
}
_DATA = ("payload", "inputs", "output")
_DECIDED = {"approve": "approved it", "edit": "edited and approved it", "reject": "rejected it", "respond": "answered"}
_UNDECIDED = {"open": "Nobody has decided yet", "expired": "It expired undecided", "withdrawn": "It was withdrawn"}
_MOST_EDITS_SHOWN = 20


@dataclass(frozen=True)
class Value:
    label: str
    preview: Preview
    is_prose: bool


@dataclass(frozen=True)
class Decision:
    at: int
    asked: str
    by: str
    outcome: str
    note: str
    packet_id: str | None
    edit: list[Value]


class Draft:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.run, self.lineage = snapshot, snapshot.run, snapshot.lineage
        self.scene = build_scene(snapshot)
        self.handoffs = {each.id: each for each in self.scene.handoffs}
        self.first_break = describe_break(snapshot)
        first = self.lineage.first_break
        self.side = first.side if first else None
        self.broken = self.handoffs[first.packet.id] if first else None
        self.downstream = [self.handoffs[key] for key in first.tainted] if first else []
        self.missing_key = missing_key(snapshot.project_id, first.packet) if first else None
        self.usage = usage_in_words(snapshot.usage)

    @property
    def blame(self) -> str:
        if self.first_break is None:
            return ""
        if self.side == "task" and not self.first_break.sound_handoff:
            return f"The work of {self.first_break.agent}, unless its input was bad: no contract vouches for that"
        if self.side == "task":
            return f"The work of {self.first_break.agent}, and not the handoff to it"
        if self.first_break.finding.code == "unacknowledged":
            return f"The handoff: {self.first_break.agent} never answered"
        return f"The handoff from {self.first_break.agent}, and not the receiver's work"

    @cached_property
    def plan(self) -> FloorPlan:
        return floor_plan(self.scene)

    @cached_property
    def timeline(self) -> Timeline:
        return timeline(self.scene)

    @cached_property
    def given(self) -> list[Value]:
        if self._detail is None:
            return []
        terms = self._detail.packet.terms
        fields = self._detail.fields | {"contracts": terms.ruling.contracts if terms else []}
        return self._values(fields, _GIVEN, "handoff") + _not_recorded("Payload", self._detail.has_payload)

    @cached_property
    def returned(self) -> list[Value]:
        if self._detail is None:
            return []
        result = self._detail.result or {}
        return self._values(result, _RETURNED, "task") + _not_recorded("Output", self._detail.has_output)

    @cached_property
    def path(self) -> list[tuple[Handoff, Handoff, str]]:
        """Each packet that the first break tainted, with the one through which it was reached, and how."""
        steps = []
        for each in self.downstream:
            cause = next(self.handoffs[key] for key in self.lineage.tainted_by[each.id] if self.handoffs[key].on_path)
            steps.append((each, cause, "merged" if cause.parent == each.id else "built on"))
        return steps

    @cached_property
    def findings(self) -> list[tuple[Handoff, list[Finding]]]:
        return [(self.handoffs[key], found) for key, found in self.lineage.findings.items() if found]

    @cached_property
    def decisions(self) -> list[Decision]:
        escalations = list(self.snapshot.escalations.values())
        edits = [each.id for each in escalations if each.decision == "edit"][:_MOST_EDITS_SHOWN]
        decisions = [self._decision(each, each.id in edits) for each in escalations]
        for key, verdicts in verdicts_by_people(self.snapshot.project_id, self.snapshot.packets.values()).items():
            asked = f"The work of {self.handoffs[key].target}: {self.snapshot.packets[key].objective or key}"
            for verdict in verdicts:
                outcome = f"judged it {verdict.verdict}"
                if is_disputed(verdicts):
                    outcome += " (disputed; the latest, so it counts)" if verdict is verdicts[-1] else " (disputed)"
                decisions.append(Decision(verdict.at, asked, verdict.by, outcome, verdict.notes, key, []))
        return sorted(decisions, key=lambda each: each.at)

    @cached_property
    def losses(self) -> list[tuple[str, str]]:
        lost = self.lineage.broken | self.lineage.tainted_by.keys()
        spent = [(self.handoffs[key].sent, self.handoffs[key].ended) for key in lost]
        busy = _covered((start, self.scene.now if end is None else end) for start, end in spent)
        asked = self.snapshot.escalations.values()
        waited = _covered((each.opened / SECOND, (each.settled or self.run.updated) / SECOND) for each in asked)
        still_open = " by the last event, and still waiting" if self.run.waiting else ""
        return [
            ("Handoffs broken or tainted", f"{len(lost):,} of {len(self.handoffs):,}"),
            ("Time on them", f"{roughly(busy)} of {roughly(self.scene.now)}" if not self.scene.steps else NO_DATA),
            ("Tokens on them", self._usage(lost, "tokens")),
            ("Cost of them", self._usage(lost, "cost")),
            ("Waiting for people", roughly(waited) + still_open if asked else "nobody was asked"),
        ]

    @cached_property
    def _detail(self) -> PacketDetail | None:
        first = self.lineage.first_break
        return next(details_of(self.snapshot.project_id, [first.packet])) if first else None

    def _values(self, fields: Json, labels: dict[str, str], side: str) -> list[Value]:
        findings = self.lineage.findings[self.broken.id] if self.broken else []
        faults = {each.path for each in findings if each.path and each.side == side}
        if self.missing_key:
            faults.add(f"payload.{self.missing_key}")
        return [
            _value(label, fields[key], key, faults)
            for key, label in labels.items()
            if key in fields and (key in _DATA or not is_empty(fields[key]))
        ]

    def _decision(self, escalation: Escalation, with_edit: bool) -> Decision:
        edit = []
        if with_edit:
            (view,) = views(self.snapshot.project_id, [escalation])
            edit = [_value("Proposed", view["proposal"]), _value("Approved instead", view["decision"]["proposal"])]
        outcome = _DECIDED[escalation.decision] if escalation.decision else _UNDECIDED[escalation.state]
        at, by = escalation.settled or escalation.opened, escalation.decided_by or ""
        return Decision(at, escalation.question, by, outcome, escalation.note, escalation.packet_id, edit)

    def _usage(self, lost: set[str], unit: str) -> str:
        spent = self.snapshot.usage or Usage()
        wasted = total(self.snapshot.packets[key].usage for key in lost) or Usage()
        part, all_of_it = getattr(wasted, unit), getattr(spent, unit)
        if all_of_it is None or (lost and part is None):
            return NO_DATA
        if unit == "tokens":
            return f"{whole(part or 0)} of {whole(all_of_it)}"
        return f"{money(part or 0, spent.estimated)} of {money(all_of_it, spent.estimated)}"


def _value(label: str, value: Any, key: str = "payload", faults: Iterable[str] = ()) -> Value:
    if key not in _DATA and isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "\n".join(value)
    return Value(label, preview(value, key, set(faults)), key not in _DATA and not isinstance(value, dict | list))


def _not_recorded(label: str, recorded: bool) -> list[Value]:
    return [] if recorded else [_value(label, "Not recorded in full by the trace.", key="")]


def _covered(stretches: Iterable[tuple[float, float]]) -> float:
    """Their length together, counting once the time in which several overlap."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(stretches):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
