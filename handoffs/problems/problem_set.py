"""The problems that one review touches: their packets, their counts, and what that means for their state."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from handoffs.problems import rates
from handoffs.problems.causes import WARNINGS, Cause, Sighting
from handoffs.problems.models import News, Occurrence, Problem, State
from handoffs.problems.traffic import Share, Shares, Traffic
from handoffs.problems.trials import may_open_on_trial
from handoffs.protocol.json_values import brief
from handoffs.protocol.timestamps import SECOND
from handoffs.store import sql

HOUR = 3_600 * SECOND
CHARTED_HOURS = 15 * 24
MOST_PROBLEMS = 1_000
MOST_KINDS = 10
"""Open problems with one route and one code, warnings aside."""
NEWS_DELAY = 10 * SECOND
"""Time for a retry to show that a failure was recovered, before anybody is told of it."""


class _Row(NamedTuple):
    """An `Occurrence`, without the cost of a model."""

    problem_id: str
    packet_id: str
    run_id: str
    at: int
    release: str
    position: int
    broke: bool
    message: str


_COLUMNS = ", ".join(_Row._fields)


@dataclass
class _Touched:
    problem: Problem
    arrivals: dict[str, tuple[int, Share]] = field(default_factory=dict)
    """The seq and the run of each packet that is news."""
    left: set[str] = field(default_factory=set)
    """A packet that leaves one run and arrives in another has only been moved."""
    added: list[_Row] = field(default_factory=list)
    broke: bool = False
    """A packet has just become an error."""


class ProblemSet:
    def __init__(self, project_id: int, traffic: Traffic, reviewed_before: Collection[str], now: int) -> None:
        self.traffic = traffic
        self._project_id, self._now = project_id, now
        self._ours = Problem.objects.filter(project_id=project_id)
        self._touched: dict[str, _Touched] = {}
        self._added: list[_Row] = []
        self._removed: list[int] = []
        self._some_are_new = False
        self._may_open = True
        self._loaded: dict[str, Problem | None] = {}
        self._stored: defaultdict[str, list[tuple[int, _Row]]] = defaultdict(list)
        for pk, *columns in sql.select(Occurrence, f"id, {_COLUMNS}", project_id, "run_id", reviewed_before):
            row = _Row(*columns)
            self._stored[row.run_id].append((pk, row))

    def load(self, found: Iterable[Sighting]) -> None:
        """In one query, the problems that these may belong to."""
        problem_ids = {each.cause.problem_id for each in found}
        self._loaded = dict.fromkeys(problem_ids)
        if len(problem_ids) <= MOST_PROBLEMS:
            self._loaded.update((each.problem_id, each) for each in self._ours.filter(problem_id__in=problem_ids))
        else:
            self._loaded.update((each.problem_id, each) for each in self._ours.all())

    def recount(self, run_id: str, release: str, shares: Shares, found: Iterable[Sighting], quiet: bool) -> None:
        """Replace the packets that a run had in problems by those that it has now."""
        before = {(row.problem_id, row.packet_id): row for _, row in self._stored[run_id]}
        rows: dict[tuple[str, str], _Row] = {}
        for each in found:
            packet, share, broke = each.packet, shares[each.cause.route], each.finding.severity == "error"
            own, others = each.cause.problem_id, each.cause.among_others().problem_id
            known = before.get((own, packet.id)) or before.get((others, packet.id))
            problem_id = known.problem_id if known else self._open(each.cause, share)
            at = min(packet.created_at, packet.terms.received if packet.terms else self._now)
            # When a packet was heard of changes if it is inferred again.
            at = known.at if known else at
            row = _Row(problem_id, packet.id, run_id, at, release, share.position, broke, brief(each.finding.message))
            rows[problem_id, packet.id] = row
            if row != known and not quiet and not packet.not_before and (touched := self._touch(problem_id)):
                touched.broke |= bool(known and broke and not known.broke)
                if not known:
                    touched.arrivals[packet.id] = packet.order[1], share
        for pk, row in self._stored[run_id]:
            if rows.get((row.problem_id, row.packet_id)) == row:
                del rows[row.problem_id, row.packet_id]
            else:
                self._removed.append(pk)
                self._count(row, -1)
        for row in rows.values():
            self._added.append(row)
            self._count(row, +1)

    def save(self, deleting: bool = False) -> None:
        sql.delete(Occurrence, self._project_id, "id", self._removed)
        sql.insert(Occurrence, _COLUMNS, [(self._project_id, *row) for row in self._added])
        for touched in self._touched.values():
            problem = touched.problem
            # One that people were told of, or decided on, is kept empty, to be known again if it comes back.
            if (
                not problem.count
                and problem.state in (State.OPEN, State.WATCHED)
                and (deleting or not problem.announced)
            ):
                problem.delete()
                continue
            self._describe(touched)
            self._advance(touched)
            problem.save()
        if self._some_are_new and self._ours.count() > MOST_PROBLEMS:
            self._drop_the_least()

    def _touch(self, problem_id: str) -> _Touched | None:
        if problem_id not in self._loaded:
            self._loaded[problem_id] = self._ours.filter(problem_id=problem_id).first()
        if problem_id not in self._touched and (problem := self._loaded[problem_id]):
            self._touched[problem_id] = _Touched(problem)
        return self._touched.get(problem_id)

    def _open(self, cause: Cause, share: Share) -> str:
        """The id of the problem that a packet with this cause is counted in."""
        if self._touch(cause.problem_id):
            return cause.problem_id
        is_warning = cause.code in WARNINGS
        if not is_warning and cause != cause.among_others():
            alike = self._ours.filter(route=cause.route, code=cause.code, state=State.OPEN)
            if alike.count() >= MOST_KINDS:
                return self._open(cause.among_others(), share)
        problem = self._ours.create(
            project_id=self._project_id,
            problem_id=cause.problem_id,
            route=cause.route,
            code=cause.code,
            path=cause.path,
            title=cause.title,
            state=State.WATCHED if is_warning else State.OPEN,
            on_trial=is_warning,
            first_run=share.position,
            first_handoff=self.traffic[cause.route].handoffs,
        )
        self._touched[cause.problem_id], self._some_are_new = _Touched(problem), True
        return cause.problem_id

    def _count(self, row: _Row, sign: int) -> None:
        if touched := self._touch(row.problem_id):
            problem, hour = touched.problem, str(row.at // HOUR)
            if sign < 0:
                touched.left.add(row.packet_id)
            else:
                touched.added.append(row)
            problem.count += sign
            problem.breaks += sign * row.broke
            problem.hours[hour] = problem.hours.get(hour, 0) + sign

    def _describe(self, touched: _Touched) -> None:
        problem, rows, oldest = touched.problem, touched.added, self._now // HOUR - CHARTED_HOURS
        problem.hours = {hour: count for hour, count in problem.hours.items() if count > 0 and int(hour) > oldest}
        is_afresh = bool(touched.left) or problem.count == len(rows)
        if touched.left:
            in_order = problem.occurrences.order_by("at", "id").values_list(*_Row._fields)
            rows, problem.message = [_Row(*each) for each in (in_order.first(), in_order.last()) if each], ""
        rows = sorted(rows, key=lambda each: each.at)
        if rows and (is_afresh or rows[0].at < problem.first_seen):
            problem.first_seen, problem.first_release = rows[0].at, rows[0].release
        if rows and (is_afresh or rows[-1].at >= problem.last_seen):
            problem.last_seen, problem.message = rows[-1].at, rows[-1].message
            if problem.code == "unusual_payload":
                problem.title = (problem.message.rpartition(". ")[0] or problem.message).replace("`", "")

    def _advance(self, touched: _Touched) -> None:
        problem = touched.problem
        arrivals = [each for packet_id, each in touched.arrivals.items() if packet_id not in touched.left]
        if problem.code == "unusual_payload":
            # One that was judged before the field became optional is not the problem coming back.
            arrivals = [each for each in arrivals if each[0] > problem.changed_seq]
        if problem.state == State.RESOLVED and arrivals:
            problem.first_run = arrivals[0][1].position
            problem.state, problem.returned, problem.rose_at, problem.reason = State.OPEN, True, None, ""
            self._announce(problem, News.RETURNED)
        if problem.state not in (State.OPEN, State.WATCHED):
            return

        last = self.traffic[problem.route].runs
        positions = recent_positions(problem, last) if problem.count > 1 and touched.added else set()
        rising = bool(arrivals) and problem.rose_at is None and rates.is_rising(positions, problem.first_run, last)
        if not problem.is_confirmed:
            problem.frequent = rising or (problem.on_trial and rates.began_suddenly(positions, problem.first_run))
        if problem.is_confirmed:
            problem.state = State.OPEN
        elif problem.state == State.WATCHED and problem.on_trial and self._may_open:
            self._may_open = may_open_on_trial(self._project_id, self._now)
            if self._may_open:
                problem.state, problem.opened_on_trial = State.OPEN, self._now

        if problem.is_confirmed and not problem.announced and (arrivals or touched.broke):
            self._announce(problem, News.NEW)
        elif rising:
            self._announce(problem, News.RISING)
        if rising:
            problem.rose_at = self._now

    def _announce(self, problem: Problem, news: News) -> None:
        if not problem.news:
            problem.news, problem.news_due = news, self._now + NEWS_DELAY

    def _drop_the_least(self) -> None:
        spare = self._ours.order_by("-count", "-last_seen").values_list("problem_id", flat=True)
        problem_ids = list(spare[MOST_PROBLEMS * 9 // 10 :])
        for table in (Occurrence, Problem):
            sql.delete(table, self._project_id, "problem_id", problem_ids)


def recent_positions(problem: Problem, last: int) -> set[int]:
    recent = problem.occurrences.filter(position__gt=last - rates.LOOK_BACK)
    return set(recent.values_list("position", flat=True).distinct())
