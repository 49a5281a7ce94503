"""Finding the spell that each act, and each called spell, belongs to.

Children arrive before their parents. A walk up the tree that meets a missing span stops there, and that span stands in
for a spell. When it arrives it either is one, or passes its members on to whatever is above it.
"""

from msgspec.structs import replace

from handoffs.formats.otlp import frameworks
from handoffs.formats.otlp.notes import (
    Deed,
    Ended,
    Notes,
    Root,
    Spell,
    Trail,
    deed_key,
    is_deed,
    member_lane,
    run_scope,
    sibling_lane,
    trace_lane,
)
from handoffs.formats.otlp.placing import Placing
from handoffs.formats.otlp.readings import Act, Ending, Kind, Reading, Role, Sighting, outcome
from handoffs.formats.otlp.spans import Span, string
from handoffs.formats.records import RecordStore

_LONGEST_WALK = 200
"""Spans between an act and its agent. It also ends a walk through parents that form a circle."""


class Gathering:
    def __init__(self, record_store: RecordStore, notes: Notes, placing: Placing) -> None:
        self._shelf, self._notes, self._placing = record_store, notes, placing
        self._readings: dict[str, Reading | None] = {}

    def add(self, spans: list[Span]) -> None:
        self._notes.meet({span.trace_id for span in spans})
        self._notes.fetch([span.key for span in spans])
        readings = [(span, self._read(span)) for span in spans]
        for span, reading in readings:
            self._note_trace(span, reading)
            if self._notes.knew(span.key) and reading.host != span.key:
                self._pass_on(span.key)
        for span, reading in readings:
            for sighting in reading.sightings:
                self._sight(sighting)
            if reading.acts:
                trail = Trail(reading.host) if reading.host else self._walk(reading.above, Trail())
                for act in reading.acts:
                    self._attach(act, trail, reading.agent, reading.conversation)
            if reading.ends_conversation and reading.conversation:
                self._end(reading.conversation, span.end)

    def _read(self, span: Span) -> Reading:
        reading = self._readings[span.key] = frameworks.read(span)
        reading.above = reading.above or span.parent
        return reading

    def _reading(self, key: str) -> Reading | None:
        if key not in self._readings:
            record = self._shelf.get(key) if self._notes.knew(key) else None
            self._readings[key] = self._read(Span.of(record)) if record else None
        return self._readings[key]

    def _walk(self, key: str | None, trail: Trail) -> Trail:
        tool, in_model, in_answer = trail.tool, trail.in_model, trail.in_answer
        for steps in range(trail.steps, _LONGEST_WALK):
            if key is None:
                break
            reading = self._reading(key)
            if reading is None:
                return Trail(key, True, tool, in_model, in_answer, steps)
            for act in reading.acts:
                if act.kind is Kind.TOOL:
                    tool = act.id
                elif act.kind is Kind.MODEL:
                    in_model, in_answer = True, in_answer or bool(act.output)
            if reading.host:
                return Trail(reading.host, False, tool, in_model, in_answer)
            key = reading.above
        return Trail()

    def _note_trace(self, span: Span, reading: Reading) -> None:
        trace = self._notes.trace(span.trace_id)
        before = trace.bearings()
        if (service := string(span.resource.get("service.name"))) and not service.startswith("unknown_service"):
            trace.service = _earliest(trace.service, span.start, service[:200])
        if not reading.plumbing:
            first = (span.start, span.name[:200], span.key)
            trace.outermost = min(first, trace.outermost or first)
            if span.remote_parent or not span.parent_span_id:
                root = Root(span.parent_span_id is not None, span.start, span.end, outcome(span)[1] or "")
                trace.root = min(root, trace.root or root)
        if reading.title:
            trace.title = _earliest(trace.title, span.start, reading.title[:200])
        if reading.conversation:
            trace.conversation = _earliest(trace.conversation, span.start, reading.conversation)
        trace.agent_failed |= any(each.error and each.role < Role.TOOL_NODE for each in reading.sightings)
        self._placing.traces.add(span.trace_id)
        if trace.bearings() != before:
            self._placing.whole_traces.add(span.trace_id)

    def _end(self, run: str, at: int) -> None:
        key = f"{run_scope(run)}ended"
        ended = self._notes.get(key, Ended)
        self._notes.put(key, Ended(max(at, ended.at if ended else 0)))
        if last := next(self._notes.before(sibling_lane(run_scope(run))), None):
            self._placing.wake(last[1])

    def _pass_on(self, key: str) -> None:
        """The span that stood in for a spell has arrived, and is not one."""
        notes = self._notes
        stand_in = notes.spell(key)
        if stand_in is None:
            return
        for member in notes.members(member_lane(key)):
            if not is_deed(member):
                if spell := notes.spell(member):
                    self._move(spell, spell.start, self._walk(key, spell.trail))
            elif deed := notes.deed(member):
                notes.unfile(member_lane(key), (0, member))
                self._placing.drop_deed(deed)
                self._attach(deed.act, self._walk(key, deed.trail), deed.agent, deed.conversation)
        notes.unfile(trace_lane(stand_in.trace), (0, key))
        self._placing.drop_spell(stand_in)

    def _spell(self, key: str, record: str, start: int) -> Spell:
        spell = self._notes.spell(key)
        if spell is None:
            spell = Spell(Sighting(key, record, None, start, 0), start)
            self._notes.file(trace_lane(spell.trace), (0, key))
        self._notes.put(key, spell)
        return spell

    def _sight(self, sighting: Sighting) -> None:
        spell = self._spell(sighting.spell, sighting.record, sighting.start)
        spell.holds_agent |= sighting.holds_agent
        if sighting.prompt:
            spell.prompt = _earliest(spell.prompt, sighting.start, sighting.prompt)
        if sighting.answer:
            spell.answer = _latest(spell.answer, sighting.end, sighting.answer)
        trail = spell.trail
        if _weight(sighting) > _weight(spell.seen):
            spell.seen = replace(sighting, prompt=None, answer=None)
            trail = Trail(sighting.inside) if sighting.inside else self._walk(sighting.parent, Trail())
        self._move(spell, min(spell.start, sighting.start), Trail() if trail.owner == spell.key else trail)

    def _move(self, spell: Spell, start: int, trail: Trail) -> None:
        old, new = spell.trail.owner, trail.owner
        if (old, spell.start) != (new, start):
            if old:
                self._notes.unfile(member_lane(old), (spell.start + 1, spell.key))
            if new:
                self._spell(new, spell.seen.record, 2**63)
                self._notes.file(member_lane(new), (start + 1, spell.key))
        spell.start, spell.trail = start, trail
        self._notes.put(spell.key, spell)
        self._placing.changed.add(spell.key)

    def _attach(self, act: Act, trail: Trail, agent: str | None, conversation: str | None) -> None:
        if trail.owner is None:
            return
        spell = self._spell(trail.owner, act.record, act.start)
        if trail.missing and agent:
            self._sight(Sighting(spell.key, act.record, agent, act.start, act.end, conversation=conversation))
        key = deed_key(spell.key, act.id)
        if deed := self._notes.deed(key):
            deed.act, deed.agent = _merged(deed.act, act), deed.agent or agent
            deed.conversation = deed.conversation or conversation
            if deed.act.kind is Kind.TOOL:
                self._placing.recalled.add(key)
        else:
            deed = Deed(key, act, trail, agent, conversation)
            self._notes.file(member_lane(spell.key), (0, key))
            if act.kind is Kind.TRANSFER:
                spell.transfers.append(key)
        self._notes.put(key, deed)
        self._placing.deeds.add(key)
        _tally(spell, act, trail)
        self._move(spell, min(spell.start, act.start), spell.trail)


def _tally(spell: Spell, act: Act, trail: Trail) -> None:
    """Every field is a least, a greatest or a sum, so the order in which acts arrive does not matter."""
    match act.kind:
        case Kind.MODEL:
            spell.tokens += 0 if trail.in_model else act.tokens
            if trail.tool is None:
                spell.last_model = _latest(spell.last_model, act.start, act.call or "")
                if act.input:
                    spell.prompt = _earliest(spell.prompt, act.start, act.input)
                if act.output:
                    spell.answer, spell.spoke = _latest(spell.answer, act.end, act.output), True
        case Kind.TOOL:
            spell.calls_tools = True
            if act.paused:
                spell.paused_at = max(act.end, spell.paused_at or 0)
        case Kind.TRANSFER:
            spell.hands_over |= act.may_nest
        case Kind.FAULT if act.error:
            spell.fault = _latest(spell.fault, act.end, act.error)


def _weight(sighting: Sighting) -> tuple[bool, bool, int, int, str]:
    """A spell's own span outweighs any inside it. Of two, the outer or the retried one ends later."""
    ended = sighting.ending is not Ending.OPEN
    return ended, sighting.agent is not None, sighting.end if ended else 0, -sighting.start, sighting.record


def _merged(one: Act, other: Act) -> Act:
    best = max(one, other, key=lambda act: (act.rank, -act.start, act.record))
    if best.kind is Kind.TRANSFER:
        return best
    return replace(
        best,
        input=max(one.input or "", other.input or "") or None,
        output=max(one.output or "", other.output or "") or None,
    )


def _earliest(held: tuple[int, str] | None, at: int, text: str) -> tuple[int, str]:
    return min(held, (at, text)) if held else (at, text)


def _latest(held: tuple[int, str] | None, at: int, text: str) -> tuple[int, str]:
    return max(held, (at, text)) if held else (at, text)
