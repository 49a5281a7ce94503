"""Applying the rules to what a request touched, and following each change only as far as it has an effect."""

from collections import Counter
from heapq import heappop, heappush

from handoffs.formats.adapter_state import Entry
from handoffs.formats.otlp import seating
from handoffs.formats.otlp.notes import Deed, Notes, Offer, Place, Spell, is_deed, member_lane, trace_lane
from handoffs.formats.otlp.readings import Kind

_MOST_VISITS = 200
"""Sound spans settle in a few visits each. Parents or clocks that run in a circle might never."""


class Placing:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self.changed: set[str] = set()
        """Spells that new spans told something of."""
        self.recalled: set[str] = set()
        """Tool calls whose arguments came late."""
        self.whole_traces: set[str] = set()
        """Traces whose root, name or conversation came. That happens a few times in a trace's life."""
        self.traces: set[str] = set()
        self.spells: set[str] = set()
        self.deeds: set[str] = set()
        """With `traces` and `spells`, all whose events may have changed."""
        self.retracted: set[str] = set()
        self._queue: list[Entry] = []
        self._queued: set[str] = set()

    def run(self) -> None:
        notes = self._notes
        for trace in self.whole_traces:
            for key in notes.members(trace_lane(trace)):
                self.wake(key)
        for key in self.recalled:
            self._wake_members(key.partition("#")[0])
        for key in self.changed:
            spell = notes.spell(key)
            for _ in range(seating.WRAPPERS):
                if spell is None:
                    break
                self.wake(spell.key)
                spell = None if spell.trail.tool else notes.spell(spell.trail.owner)
        visits: Counter[str] = Counter()
        while self._queue:
            _, key = heappop(self._queue)
            self._queued.remove(key)
            visits[key] += 1
            if visits[key] > _MOST_VISITS:
                continue
            if is_deed(key):
                if deed := notes.deed(key):
                    self._offer(deed, seating.offer_of(notes, deed))
            elif spell := notes.spell(key):
                self._visit(spell)

    def wake(self, key: str | None) -> None:
        if key is None or key in self._queued:
            return
        if is_deed(key):
            self.deeds.add(key)
            deed = self._notes.deed(key)
            at = deed.act.start if deed and deed.act.kind is Kind.TRANSFER else None
        else:
            spell = self._notes.spell(key)
            at = spell.start if spell else None
        if at is not None:
            self._queued.add(key)
            heappush(self._queue, (at, key))

    def drop_spell(self, spell: Spell) -> None:
        self._refile(spell, spell.place, None)
        self._commit(spell, None)
        self._notes.put(spell.key, None)
        if spell.told:
            self.retracted.add(spell.key)

    def drop_deed(self, deed: Deed) -> None:
        self._offer(deed, None)
        self._notes.put(deed.key, None)
        if deed.told:
            self.retracted.add(deed.key)

    def _visit(self, spell: Spell) -> None:
        old, place = spell.place, seating.locate(self._notes, spell)
        self._refile(spell, old, place)
        place = place and seating.settle(self._notes, spell, place)
        self._commit(spell, place)
        fresh = spell.key in self.changed
        self.changed.discard(spell.key)
        if place and (fresh or place != old):
            self._wake_neighbours(place)
        if (old and old.seat) != (place and place.seat):
            self._wake_members(spell.key)
        for key in spell.transfers:
            self.wake(key)

    def _refile(self, spell: Spell, old: Place | None, new: Place | None) -> None:
        was, now = _filings(old), _filings(new)
        if old and was != now:
            self._wake_neighbours(old)
        for filing in was - now:
            self._notes.unfile(*filing)
        for filing in now - was:
            self._notes.file(*filing)

    def _commit(self, spell: Spell, place: Place | None) -> None:
        notes, old, was_in = self._notes, spell.place, spell.run
        spell.place = place
        notes.put(spell.key, spell)
        self.spells.add(spell.key)
        if spell.run != was_in:
            runs = notes.trace(spell.trace).runs
            if spell.run:
                runs[spell.run] = runs.get(spell.run, 0) + 1
            if was_in and (count := runs.pop(was_in) - 1):
                runs[was_in] = count
            self.traces.add(spell.trace)
        for key, _ in old.took if old else ():
            if deed := self._changing(key):
                deed.takers.pop(spell.key, None)
        if place:
            for key, number in place.took:
                if deed := self._changing(key):
                    deed.takers[spell.key] = number, place.asked if spell.seen.sent else None

    def _changing(self, key: str) -> Deed | None:
        if deed := self._notes.deed(key):
            self._notes.put(key, deed)
            self.deeds.add(key)
        return deed

    def _wake_neighbours(self, place: Place) -> None:
        notes = self._notes
        for lane in (place.sibling_lane, place.agent_lane, place.task_lane):
            if following := notes.following(lane, place.entry):
                self.wake(following.key)
            if previous := notes.previous(lane, place.entry):
                self.spells.add(previous.key)
                if lane == place.sibling_lane and previous.place:
                    self.wake(previous.place.seat.acting)

    def _wake_members(self, key: str) -> None:
        for member in self._notes.members(member_lane(key)):
            self.wake(member)

    def _offer(self, deed: Deed, new: Offer | None) -> None:
        notes, old = self._notes, deed.offer
        if new == old:
            return
        deed.offer = new
        notes.put(deed.key, deed)
        self.deeds.add(deed.key)
        self.spells.add(deed.key.partition("#")[0])
        if old:
            notes.unfile(old.lane, old.entry)
        if new:
            notes.file(new.lane, new.entry)
        for taker in deed.takers:
            self.wake(taker)
        for offer in filter(None, (old, new)):
            if following := notes.following(offer.lane, offer.entry):
                self.wake(following.key)


def _filings(place: Place | None) -> set[tuple[str, Entry]]:
    if place is None:
        return set()
    return {(lane, place.entry) for lane in (place.sibling_lane, place.agent_lane, place.task_lane) if lane}
