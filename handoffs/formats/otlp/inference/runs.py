"""The part of a trace that is in one run: its turns, joined to each other and to those of the traces before."""

from dataclasses import dataclass
from itertools import pairwise

from handoffs.formats.otlp.inference.data_flow import DataFlow
from handoffs.formats.otlp.inference.earlier import Earlier, Request, recall, remember
from handoffs.formats.otlp.inference.loops import mark_laps, mark_stopped_loop
from handoffs.formats.otlp.inference.packets import assign_packets
from handoffs.formats.otlp.inference.sources import Sources, is_simply_called
from handoffs.formats.otlp.inference.teams import Team
from handoffs.formats.otlp.inference.turns import Offer, Source, Turn
from handoffs.formats.otlp.span_facts import Ending, Kind, SpanFacts
from handoffs.formats.otlp.span_tree import SpanTree
from handoffs.protocol.runs import CANCELLED, FAILED


@dataclass
class Trace:
    id: str
    tree: SpanTree
    turn_of: dict[str, Turn]
    data: DataFlow
    root: SpanFacts | None
    """If it has ended."""
    end: int
    silence: str | None
    """Why the trace is taken to be over, though it may have no root."""
    title: str | None
    release: str | None

    @property
    def bad_ending(self) -> str | None:
        """The summary of its run, if its root span was cancelled or failed."""
        if self.root and self.root.ending is Ending.FAILED:
            return FAILED + (self.root.error or "").partition("\n")[0]
        return CANCELLED if self.root and self.root.ending is Ending.CANCELLED else None


class RunPart:
    def __init__(self, trace: Trace, id: str, turns: list[Turn], marks: list[SpanFacts], earlier: Earlier) -> None:
        """Gives each turn its sources and its packets. `marks` are the requests and the endings of a team."""
        self.trace, self.id, self.turns, self.marks = trace, id, turns, marks
        self.is_first = not earlier.is_begun
        self.recalled, self._recalled_tops = recall(earlier, id)
        self.team = Team(earlier, [turn for turn in self._recalled_tops if turn.facts.team])
        self._resume()
        self._retry()
        scopes: dict[tuple[Turn | None, str | None], list[Turn]] = {(None, None): []}
        for turn in turns:
            scopes.setdefault((turn.owner, turn.call.id if turn.call else None), []).append(turn)
        for (owner, _), members in scopes.items():
            members.sort(key=lambda turn: turn.start)
            for before, turn in pairwise(members):
                before.has_next_member, turn.previous_member = True, before
            self._link(members, is_top=owner is None)
        for turn in turns:
            self._assign(turn)
        mark_laps(sorted(turns, key=lambda turn: turn.start))
        self._blame_groups()

    @property
    def start(self) -> int:
        return start_of(self.turns, self.marks)

    def leaves(self) -> Earlier:
        """For the run's next trace."""
        own = [turn for turn in self.turns if not (turn.facts.team and turn.owner is None)]
        # One that has a group took part in this trace's graph.
        kept = [turn for turn in self.recalled if not turn.facts.team and (turn.groups or turn.ending is Ending.PAUSED)]
        nested = set(self.recalled).difference(self._recalled_tops).union(turn for turn in own if turn.owner)
        return Earlier(remember([*kept, *own, *self.team.turns], nested), self.team.request, is_begun=True)

    def _resume(self) -> None:
        """A turn that was paused goes on with its packet, in this trace or in a later one."""
        paused = {turn.facts.attempt_of or turn.name: turn for turn in self.recalled if turn.ending is Ending.PAUSED}
        last = self._recalled_tops[-1] if self._recalled_tops else None
        for turn in sorted(self.turns, key=lambda turn: turn.start):
            key, first = turn.facts.attempt_of or turn.name, turn.calls[0] if turn.calls else None
            first = first if first and first.kind is Kind.TOOL else None
            found = paused.get(key)
            if found and not (turn.facts.attempt_of or first or turn.facts.resumes or _has_same_request(turn, found)):
                found = None
            if not found and last and first and first.call_id and turn.name == last.name and not last.continued:
                # Without content, a call that waited for confirmation shows only by running again under its id.
                found = last if first.call_id == last.facts.call_id else None
            if found and found.end <= turn.start and not turn.facts.team:
                turn.continues, found.continued = paused.pop(key, found), True
            if turn.ending is Ending.PAUSED:
                paused[key] = turn

    def _retry(self) -> None:
        """A graph that failed may be run on from its checkpoint, in a later trace."""
        failed = {
            turn.facts.attempt_of: turn for turn in self.recalled if turn.may_be_retried and turn.packets[0].source
        }
        for turn in self.turns:
            if found := failed.pop(turn.facts.attempt_of, None):
                turn.retries, turn.sources, found.continued = found, [Source(found)], True

    def _link(self, turns: list[Turn], is_top: bool) -> None:
        in_team, others = [turn for turn in turns if turn.facts.team], [turn for turn in turns if not turn.facts.team]
        self._find_sources([*(self._graph_before(others[0]) if is_top and others else ()), *others], [])
        if is_top:
            requests = [each for each in self.marks if each.kind is Kind.REQUEST]
            self.team.add(self.trace.id, in_team, requests, self._find_sources)
        elif in_team:
            Team(Earlier(), []).add(self.trace.id, in_team, [], self._find_sources)

    def _find_sources(self, turns: list[Turn], offers: list[Offer]) -> None:
        if len(turns) == 1 and not offers and is_simply_called(turns[0]):
            turns[0].sources = [Source(None)]
        elif turns:
            Sources(self.trace.tree, self.trace.turn_of, self.trace.data, offers).find(turns)

    def _graph_before(self, first: Turn) -> list[Turn]:
        """The last nodes of the trace before, if this one goes on with their graph."""
        nodes = [turn for turn in self._recalled_tops if turn.step is not None]
        if first.step is None or not nodes:
            return []
        graph = first.groups[-1]
        is_next = graph.ending is Ending.OPEN and first.step == max(turn.step or 0 for turn in nodes) + 1
        if not (graph.resumes or first.continues or first.retries or is_next):
            return []
        for turn in nodes:
            turn.groups = first.groups
        return nodes

    def _assign(self, turn: Turn) -> None:
        """After the turns that it follows, which may come later in the trace."""
        stack, seen = [turn], set[Turn]()
        while stack:
            top = stack[-1]
            needed = (each for each in (top.owner, top.continues, *(s.turn for s in top.sources)) if each)
            waiting = [each for each in needed if not each.packets and each not in seen] if top not in seen else []
            seen.add(top)
            if waiting:
                stack += waiting
            elif not stack.pop().packets:
                assign_packets(self.trace.id, top, self.team.request_of.get(top, Request()))

    def _blame_groups(self) -> None:
        """A graph or a run that failed, though none of its agents did, stopped a loop or failed after the last."""
        members: dict[str, tuple[SpanFacts, dict[Turn, None]]] = {}
        for turn in sorted(self.turns, key=lambda turn: turn.start):
            for group in [*turn.groups, *([self.trace.root] if self.trace.root and turn.owner is None else [])]:
                if group.error:
                    members.setdefault(group.id, (group, {}))[1][turn] = None
        is_explained = any(turn.error for turn in self.turns)
        for group, inside in sorted(members.values(), key=lambda each: each[0].end):
            *_, last = turns = list(inside)
            if group.stopped_loop and mark_stopped_loop(group, turns):
                is_explained = True
            elif not is_explained and last.owner is None and last.ending is Ending.DONE:
                last.ending, last.error, is_explained = Ending.FAILED, f"The run failed after it: {group.error}", True
            for turn in turns:
                # The run stopped before these could be taken.
                turn.offers = [each for each in turn.offers if each.taken or each.transfer.refused]


def start_of(turns: list[Turn], marks: list[SpanFacts]) -> int:
    return min([*(each.start for each in turns), *(each.start for each in marks)])


def _has_same_request(turn: Turn, paused: Turn) -> bool:
    return turn.request is None or paused.request is None or turn.request.digest == paused.request.digest
