"""The events of a trace's part in a run: its start, its turns, what it leaves open, and its end."""

from collections.abc import Iterator

from handoffs.formats.otlp.inference import events
from handoffs.formats.otlp.inference.events import Planned
from handoffs.formats.otlp.inference.packets import open_packet
from handoffs.formats.otlp.inference.runs import RunPart
from handoffs.formats.otlp.inference.turns import Offer, Turn
from handoffs.formats.otlp.span_facts import USER, Ending, Kind, Value
from handoffs.protocol.runs import NEVER_ENDED

_NOT_RESUMED = "It paused for a person, and what came of that was not traced."
_NO_SPAN = "Its own span never arrived."


class RunEvents:
    def __init__(self, part: RunPart) -> None:
        self._part, self._trace = part, part.trace
        self.is_in_team = bool(part.marks) or any(turn.facts.team for turn in part.turns if turn.owner is None)
        self._has_ended = self._has_team_ended() if self.is_in_team else part.trace.root is not None
        self._is_waiting = self._is_running = False
        self.events = [*self._start(), *self._open_offers()]
        for turn in part.turns:
            self.events += [*events.of_turn(turn), *self._open_work(turn)]
        self.events += self._end()

    @property
    def is_open(self) -> bool:
        """More spans are expected, and not because a person is waited for."""
        is_paused = self._is_waiting and (self._has_ended or self.is_in_team)
        return (self._is_running or not self._has_ended) and not self._trace.silence and not is_paused

    def _has_team_ended(self) -> bool:
        ends = [each.start for each in self._part.marks if each.kind is Kind.END]
        starts = [each.start for each in self._part.marks if each.kind is not Kind.END]
        return bool(ends) and ends[-1] >= max([*starts, *(turn.start for turn in self._part.turns)], default=0)

    def _start(self) -> Iterator[Planned]:
        part = self._part
        asked: dict[str, tuple[Value, int, str, str | None]] = {}
        for mark in part.marks:
            if mark.request:
                asked[mark.id] = mark.request, mark.start, mark.record, None
        for turn in part.turns:
            is_from_user = turn.owner is None and turn.sources and turn.sources[0].turn is None
            if is_from_user and turn.objective and not turn.facts.team:
                asked.setdefault(turn.objective.digest, (turn.objective, turn.start, turn.facts.record, turn.name))
        if part.is_first and (part.turns or asked):
            first = part.turns[0].facts if part.turns else part.marks[0]
            # With no request to tell runs apart, a conversation id that a person chose will do.
            request = next((each[0].preview for each in asked.values()), part.id if len(part.id) < 32 else first.name)
            name = ": ".join(filter(None, (self._trace.title, request)))
            details = {"name": name, "tags": ["otlp"], "release": self._trace.release}
            yield Planned("run.started", part.id, None, None, part.start, first.record, details)
        for text, at, record, to in asked.values():
            yield Planned("message.posted", part.id, None, USER, at, record, {"text": text, "to": to})

    def _open_offers(self) -> Iterator[Planned]:
        part = self._part
        askers = (offer.source for offer in part.team.answers if offer.source)
        for turn in dict.fromkeys([*part.turns, *part.team.turns, *askers]):
            for offer in turn.offers:
                if not (offer.taken or offer.transfer.tentative or offer.transfer.target is None):
                    yield from self._open_offer(offer, turn)

    def _open_offer(self, offer: Offer, source: Turn) -> Iterator[Planned]:
        run, trace = self._part.id, self._trace
        if offer.packet is None:
            offer.packet = open_packet(offer, source)
            yield events.created(run, offer.packet)
        is_over = source.owner.ending is not Ending.OPEN if source.owner else self._has_ended
        if answer := self._part.team.answers.get(offer):
            about = (run, offer.id, USER, answer.start, answer.record)
            result = {"finalStatus": "completed", "resultSummary": answer.request, "output": answer.input}
            yield from (Planned("packet.acknowledged", *about, {}), Planned("packet.terminal", *about, result))
        elif offer.transfer.target == USER:
            self._is_waiting = True
        elif offer.transfer.refused:
            yield events.overdue(run, offer.packet, "ack", offer.at, "there is no agent of that name")
        elif is_over or trace.silence:
            yield events.overdue(run, offer.packet, "ack", trace.end, None if is_over else trace.silence)

    def _open_work(self, turn: Turn) -> Iterator[Planned]:
        trace = self._trace
        if turn.continued:
            return
        if turn.ending is Ending.PAUSED and turn.owner and turn.owner.ending is Ending.DONE:
            yield events.untraced_end(turn, turn.owner.end, _NOT_RESUMED)
        elif turn.ending is Ending.PAUSED:
            self._is_waiting = True
        elif turn.ending is Ending.OPEN and not trace.silence:
            self._is_running = True
        elif turn.ending is Ending.OPEN and trace.root and turn.facts.assumed:
            yield events.untraced_end(turn, turn.end, _NO_SPAN)
        elif turn.ending is Ending.OPEN:
            yield events.overdue(self._part.id, turn.packets[0], "work", trace.end, trace.silence)

    def _end(self) -> Iterator[Planned]:
        part, trace = self._part, self._trace
        if not (self._has_ended or trace.silence):
            return
        for turn in part.recalled if part.turns else ():
            if turn.ending is Ending.PAUSED and not turn.continued:
                yield events.untraced_end(turn, part.start, _NOT_RESUMED)
                turn.continued = True
        if not (self._is_waiting or self._is_running):
            last = trace.root or (part.turns[-1].facts if part.turns else part.marks[-1])
            summary = trace.bad_ending if self._has_ended else f"{NEVER_ENDED}{trace.silence}."
            yield Planned("run.finished", part.id, None, None, trace.end, last.record, {"summary": summary})
