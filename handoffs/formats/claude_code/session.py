"""From a session's records to its events. The lead's are read in order, and a subagent's may come at any time."""

import re
from collections.abc import Mapping

from handoffs.formats.adapter_state import AdapterState
from handoffs.formats.claude_code import entries as h
from handoffs.formats.claude_code import hooks, transcript
from handoffs.formats.claude_code.agents import Roster
from handoffs.formats.claude_code.calls import ModelCalls
from handoffs.formats.claude_code.entries import FORMAT, LEAD, SEND, SPAWNS, USER, link_of
from handoffs.formats.claude_code.permissions import request_details
from handoffs.formats.claude_code.state import Job, Mark
from handoffs.formats.claude_code.waiting import Requests
from handoffs.formats.lenient_json import event, fields, moment, name, text, told
from handoffs.formats.records import Inferred, Record, RecordStore
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, brief, fingerprint

_SKEW = 5 * timestamps.SECOND
_KEPT = 200


def infer(runs: Mapping[str, str], now: int, fresh: list[Record], record_store: RecordStore) -> Inferred:
    """`runs` has the run of each record's group."""
    notes, groups = AdapterState(record_store), dict.fromkeys(record.group or "" for record in fresh)
    notes.meet(set(groups))
    sessions = {group: _Session(notes, group, runs[group], now) for group in groups}
    for group, session in sessions.items():
        session.calls.prefetch(record for record in fresh if record.group == group)
    for record in fresh:
        sessions[record.group or ""].take(record)
    inferred: Inferred = {}
    for session in sessions.values():
        inferred |= session.conclude(record_store)
    notes.save()
    return inferred


class _Session:
    def __init__(self, notes: AdapterState, group: str, run: str, now: int) -> None:
        self.roster, self.calls = Roster(notes, group), ModelCalls(notes, group)
        self.requests = Requests(self.roster, self._tell)
        self.state, self.group, self.run, self.now = self.roster.session, group, run, now
        self._told: dict[str, tuple[int, list[Json]]] = {}

    def take(self, record: Record, again: bool = False) -> None:
        state, body = self.state, record.body
        self.record, self.live, self.events = record, hooks.is_hook(record), list[Json]()
        self.at = state.last_at = moment(body.get("timestamp")) or state.last_at or self.now
        if self.live and not again:
            state.hooked = state.hooked[0] if state.hooked else self.at, self.at
        elif not self.live and state.hooked and state.hooked[0] - _SKEW <= self.at <= state.hooked[1] + _SKEW:
            # Its hooks have told of this part of the session already, but for the calls to the model.
            self.agent_id = record.link and record.link.partition("/agent/")[2]
            known = self.roster.known(self.agent_id)
            if actor := (known and known.name) if self.agent_id else LEAD:
                self.actor = actor
                self._count_call(again, hooked=True)
            return
        if title := transcript.title(body):
            self._name_run(title)
        happened = list(hooks.happened(body) if self.live else transcript.happened(body))
        is_shown, is_new_hook = self._identify(happened), self.live and not again
        if is_shown and not self.live:
            self._count_call(again)
        for each in happened:
            if is_new_hook:
                self._follow_requests(each)
            if is_shown and not (again and isinstance(each, h.Asked)):
                self._apply(each)
        if is_new_hook:
            self.requests.review(self._mark())
        self._tell(record.key, Mark(self.at, record.key), *self.events)

    def conclude(self, record_store: RecordStore) -> Inferred:
        last_at, done = self.state.last_at, set[str]()
        while agent := next((each for each in self.roster.misread if each not in done), None):
            done.add(agent)
            for record in sorted(record_store.linked(link_of(self.group, agent)), key=_time):
                self.take(record, again=True)
        self.state.last_at = last_at
        for job in self.roster.changed.values():
            for stage, mark, said in job.stages():
                self._tell(f"{self.group}/{job.packet}/{stage}", mark or job.sent, *([said] if mark else ()))
        return {basis: events for basis, (_, events) in sorted(self._told.items(), key=lambda pair: pair[1][0])}

    def _identify(self, happened: list[h.Entry]) -> bool:
        """Find whose record this is. False for the helpers that Claude Code runs for itself, which have no type."""
        self.agent_id, self.actor = self.record.link and self.record.link.partition("/agent/")[2], LEAD
        self.speaker: str | None = LEAD
        if not self.agent_id:
            return True
        agent, kind = self.roster.agent(self.agent_id), name(self.record.body.get("agent_type"))
        prompt = next((each.text for each in happened if isinstance(each, h.Prompted)), None)
        if agent.name is None and not agent.last_at:
            self.roster.recognise(self.agent_id, kind, prompt)
        agent.last_at = max(agent.last_at, self.at)
        # Speaking gives an agent a seat for good, so one that is known only by its id speaks once it has a name.
        self.speaker = agent.name or kind
        self.actor = self.speaker or brief(f"agent-{self.agent_id}", 200)
        is_helper = (self.live and not kind) or self.agent_id.startswith(("acompact", "aprompt_suggestion"))
        return bool(agent.name) or not is_helper or any(isinstance(each, h.Asked) for each in happened)

    def _apply(self, entry: h.Entry) -> None:
        match entry:
            case h.Prompted(said) if not self.agent_id:
                self._prompted(said)
            case h.Prompted() | h.Started():
                self._act()
            case h.Said(said, ending):
                self._act(ending, said)
                if said.strip():
                    self.events.append(event("message.posted", None, self.speaker, text=said))
            case h.Called():
                self._called(entry)
            case h.Returned():
                self._returned(entry)
            case h.Notified():
                self._notified(entry)
            case h.Heard(teammate):
                self.roster.sign(self.roster.addressee(teammate), self._mark("completed"))
            case h.Asked():
                self._asked(entry)
            case h.Interrupted(session_ended):
                self._abandon_turn("The session ended." if session_ended else "The user interrupted it.")
                self.events += [event("run.finished", None, None)] if session_ended and self.state.named else []

    def _prompted(self, said: str) -> None:
        self._abandon_turn("The user went on to another prompt.")
        self._name_run(f"Claude Code: {brief(' '.join(said[:1000].split()), 120)}", unless_named=True)
        job = self._create(f"prompt-{fingerprint(self.record.key)[:12]}", LEAD)
        job.stopped = self._unanswered()
        self.roster.begin_turn(job, self.live)
        self._tell_created(job, USER, objective=brief(said.strip(), 4000), ackTimeoutMs=0)
        self.events.append(event("message.posted", None, USER, text=said, to=LEAD))

    def _abandon_turn(self, why: str) -> None:
        if not self.agent_id and (turn := self.roster.job(self.state.turn)) and turn.ended is None:
            self.roster.change(turn).ended = self._mark("cancelled", why)

    def _unanswered(self) -> Mark | None:
        """A transcript is often copied in the middle of a turn, which is no fault of the lead's."""
        return None if self.live else self._mark("cancelled", "The transcript ends before the lead answered.")

    def _act(self, ending: str | None = None, said: str | None = None) -> str | None:
        """The agent shows life. Returns the packet that it is working on."""
        self._name_run(self._untitled(), unless_named=True)
        mark, job = self._mark(ending, said if ending else None), self._job()
        if job and not job.is_message:
            self.roster.change(job).heard = job.heard or Mark(mark.at, mark.record)
            if not self.agent_id:
                job.ended, job.stopped = mark if ending else None, self._unanswered()
            elif ending or not job.is_teammate:
                job.stopped = mark if ending else None
        self.roster.sign(self.actor, mark, self.agent_id)
        return job.packet if job else None

    def _called(self, call: h.Called) -> None:
        given, parent = call.input, self._act()
        address = name(given.get("to"), given.get("recipient")) if call.tool == SEND else None
        if call.tool in SPAWNS:
            kind = name(given.get("subagent_type")) or "general-purpose"
            target, objective, payload = name(given.get("name"), kind), given.get("description"), given.get("prompt")
        elif address and address != "*":
            kind, target = "", name(self.roster.addressee(address))
            objective, payload = given.get("summary"), given.get("message", given.get("content"))
        else:
            kind, target, objective, payload = "", None, None, None
        if target is None:
            self.state.tools = dict(list(self.state.tools.items())[-_KEPT:]) | {call.id: call.tool}
            about = {"callId": call.id, "toolName": call.tool, "toolInputSummary": text(h.gist(given) or given, 500)}
            self.events.append(event("tool.invoked", parent, self.actor, **about))
            return
        job = self.roster.job(self.roster.packet_id(call.id))
        if job is None:
            job = self._create(call.id, target, is_message=not kind)
            job.recipient = address and self.roster.recipient(address)
            self.roster.expect(job, kind, h.prose(payload)) if kind else self.roster.post(job)
        if job.sent.record == self.record.key:
            terms = {"objective": text(objective or payload, 4000), "payload": payload, "parentPacketId": parent}
            self._tell_created(job, self.actor, ackTimeoutMs=None if self.live else 0, **terms)

    def _returned(self, result: h.Returned) -> None:
        tool = self.state.tools.pop(result.id, None)
        job = None if tool else self.roster.job(self.roster.packet_id(result.id))
        if job is None:
            status, tool = {None: "ok", "denied": "denied"}.get(result.failure, "error"), tool or result.tool
            outcome = {"toolName": tool, "toolStatus": status, "toolOutputSummary": result.summary}
            self.events.append(event("tool.returned", self._act(), self.actor, callId=result.id or None, **outcome))
            for notice in h.collected(tool, result):
                self._notified(notice, fetched=True)
        elif not job.is_message and result.failure != "denied":
            self._task_returned(self.roster.change(job), result)
        elif result.failure or result.response.get("success") is False:
            reason = result.response.get("message") or result.response.get("error") or result.text
            self.roster.refuse(job, self._mark("failed", text(reason)))

    def _task_returned(self, job: Job, result: h.Returned) -> None:
        response = result.response
        if job.undeliverable:
            # The terminal had allowed it before the inbox denied it.
            job.undeliverable, job.ended = False, None
        self.roster.started(job)
        if agent_id := result.agent_id:
            self.roster.confirm(agent_id, job)
        status = response.get("status") or (result.text.startswith("Async agent launched") and "async_launched")
        if not result.failure and status in ("async_launched", "remote_launched", "teammate_spawned"):
            job.launched = self._mark()
            if status == "teammate_spawned" and not job.is_teammate:
                job.is_teammate = True
                self.roster.post(job)
            return
        tokens = response.get("totalTokens")
        counted = tokens if type(tokens) is int and 0 < tokens < 2**53 else None
        job.ended = Mark(self.at, self.record.key, result.failure or h.status_of(status), result.text, counted)
        if not result.failure:
            # The result says how long the agent ran, and so when it took the work up.
            took = response.get("totalDurationMs")
            if isinstance(took, int | float) and 0 <= took * timestamps.MILLISECOND <= self.at - job.sent.at + _SKEW:
                job.launched = Mark(max(job.sent.at, self.at - int(took * timestamps.MILLISECOND)), self.record.key)
            self.roster.sign(job.target, self._mark(job.ended.status, result.text), agent_id)

    def _notified(self, notice: h.Notified, fetched: bool = False) -> None:
        identity, queued = fingerprint(notice[:4]), self.state.queued
        if identity in queued and not (notice.queued or fetched):
            queued.remove(identity)
            return
        if notice.queued:
            self.state.queued = [*queued[-_KEPT:], identity]
        agent = self.roster.known(notice.task)
        job = self.roster.job(notice.call and self.roster.packet_id(notice.call))
        if job := job or self.roster.job(agent.jobs[-1][1] if agent and agent.jobs else None):
            if fetched and job.ended and job.ended.text == notice.text:
                # Reading an old result again is no sign of life.
                return
            mark = self._mark(notice.status, notice.text)
            # An agent that a message woke again reports under the same ids, and that is the message's result.
            if job.ended is None:
                self.roster.change(job).ended = mark
            self.roster.sign(job.target, mark, notice.task if agent else None)

    def _asked(self, asked: h.Asked) -> None:
        request = hooks.escalation_id(self.record)
        packet = self.requests.asked(asked, request, self.agent_id, self.actor, self._act())
        details = request_details(asked, self.actor)
        self.events.append(event("escalation.raised", packet, self.actor, escalationId=request, **details))

    def _follow_requests(self, entry: h.Entry) -> None:
        match entry:
            case h.Called():
                self.requests.called(entry, self.agent_id)
            case h.Replied():
                self.requests.replied(entry, self._mark())
            case h.Returned():
                self.requests.returned(entry, fields(self.record.body.get("tool_input")), self.agent_id, self._mark())
            case h.Said() | h.Prompted():
                self.requests.turn_ended(self.agent_id, self._mark(), answered=isinstance(entry, h.Said))
            case h.Interrupted(session_ended=True):
                self.requests.session_ended(self._mark())

    def _count_call(self, again: bool, hooked: bool = False) -> None:
        if details := self.calls.take(self.record, self.at, again):
            job = self.roster.turn_at(self.at) if hooked and not self.agent_id else self._job()
            called = event("model.called", job.packet if job else None, self.actor, **details)
            self._tell(f"{self.group}/answer/{details['callId']}", self._mark(), called)

    def _job(self) -> Job | None:
        return self.roster.working_on(self.agent_id or None, self.actor, self.at)

    def _create(self, call: str, target: str, is_message: bool = False) -> Job:
        return self.roster.change(Job(self.roster.packet_id(call), target, self._mark(), is_message))

    def _tell_created(self, job: Job, source: str, **terms: object) -> None:
        created = event("packet.created", job.packet, source, source=source, target=job.target, **terms)
        self._tell(f"{self.group}/{job.packet}/created", job.sent, created)

    def _untitled(self) -> str:
        folder = re.split(r"[/\\]", (text(self.record.body.get("cwd")) or "").rstrip("/\\"))[-1]
        return f"Claude Code in {folder}" if folder else "Claude Code"

    def _name_run(self, title: str, unless_named: bool = False) -> None:
        if not (unless_named and self.state.named):
            self.state.named = True
            started = event("run.started", None, None, name=title, tags=[FORMAT])
            self._tell(f"{self.group}/{'started' if unless_named else 'titled'}", self._mark(), started)

    def _mark(self, status: str | None = None, said: str | None = None) -> Mark:
        return Mark(self.at, self.record.key, status, said)

    def _tell(self, basis: str, mark: Mark, *events: Json) -> None:
        self._told[basis] = (
            mark.at,
            told(basis, mark.record, list(events), runId=self.run, timestamp=timestamps.iso(mark.at)),
        )


def _time(record: Record) -> tuple[int, str]:
    return moment(record.body.get("timestamp")) or 0, record.key
