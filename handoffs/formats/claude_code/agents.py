"""Who is who in a session, and which packet each is working on.

A call names the agent that it wants, while that agent's own records bear only an id. The call's result joins the two,
and for an agent in the foreground it comes last. Until then the prompt or the agent's type stands in for it.
"""

from typing import TypeVar

from msgspec import Struct, structs

from handoffs.formats.adapter_state import AdapterState
from handoffs.formats.claude_code.entries import LEAD
from handoffs.formats.claude_code.state import Agent, Job, Mailbox, Mark, Pointer, Session, Turns
from handoffs.protocol.json_values import fingerprint

Note = TypeVar("Note", bound=Struct)

_ALIASES = ("team-lead", "main")
_KEPT = 100


class Roster:
    def __init__(self, notes: AdapterState, group: str) -> None:
        self._notes, self._group = notes, group
        self.session = self.note("session", Session)
        self.changed: dict[str, Job] = {}
        self.misread: dict[str, None] = {}
        """The agents whose records were read before it was known whose they are."""

    def packet_id(self, call: str) -> str:
        """A session that is resumed or forked repeats the calls of the one that it came from."""
        return f"{call[:100]}-{self._group[-8:]}"

    def job(self, packet: str | None) -> Job | None:
        return self._notes.get(f"{self._group}/job/{packet}", Job) if packet else None

    def change(self, job: Job) -> Job:
        self._notes.put(f"{self._group}/job/{job.packet}", job)
        self.changed[job.packet] = job
        return job

    def agent(self, agent_id: str) -> Agent:
        return self.note(f"agent/{agent_id}", Agent)

    def known(self, agent_id: str | None) -> Agent | None:
        return self._notes.get(f"{self._group}/agent/{agent_id}", Agent) if agent_id else None

    def addressee(self, address: str) -> str:
        address = address.removeprefix("@") or address
        agent = self.known(address)
        return LEAD if address in _ALIASES else (agent and agent.name) or address

    def recipient(self, address: str) -> str | None:
        address = address.removeprefix("@")
        return address if self.known(address) else None

    def expect(self, job: Job, kind: str, prompt: str) -> None:
        self.session.unstarted = [*self.session.unstarted[-10 * _KEPT :], (kind, job.packet)]
        self._notes.put(self._prompt_key(prompt), Pointer(job.packet))

    def recognise(self, agent_id: str, kind: str | None, prompt: str | None) -> None:
        """Guess what an agent that is new was started for."""
        if prompt is not None:
            pointer = self._notes.get(self._prompt_key(prompt), Pointer)
            job = self.job(pointer.packet if pointer else None)
        else:
            job = self.job(next((packet for wanted, packet in self.session.unstarted if wanted == kind), None))
        if job:
            self._bind(agent_id, job)
            self.change(job).guessed = agent_id if prompt is None else None

    def confirm(self, agent_id: str, job: Job) -> None:
        agent, rival = self.agent(agent_id), job.guessed
        job.guessed = None
        if any(packet == job.packet for _, packet in agent.jobs):
            return
        mistaken = self.job(agent.jobs[-1][1]) if agent.jobs else None
        if mistaken and mistaken.guessed == agent_id:
            self._unbind(agent_id, mistaken)
        else:
            mistaken = None
        if rival:
            self._unbind(rival, job)
        if rival and mistaken:
            self._bind(rival, mistaken)
            mistaken.guessed = rival
        self._bind(agent_id, job)

    def working_on(self, agent_id: str | None, name: str, at: int) -> Job | None:
        if agent_id is None:
            return self.job(self.session.turn)
        jobs = self.agent(agent_id).jobs
        task = self.job(next((packet for sent, packet in reversed(jobs) if sent <= at), jobs[0][1] if jobs else None))
        latest, over = self._mailbox(name).latest, task and (task.ended or task.stopped)
        if latest and latest[0] <= at and (task is None or (over and over.at <= latest[0])):
            return self.job(latest[1])
        return task

    def post(self, job: Job) -> None:
        """Leave a message, or a teammate's task, for the next signs of life from its target."""
        mailbox = self._mailbox(job.target)
        mailbox.waiting = [*mailbox.waiting[-10 * _KEPT :], job.packet]
        if job.is_message:
            mailbox.latest = job.sent.at, job.packet
        for sign in mailbox.signs:
            if sign.at > job.sent.at:
                self._deliver(mailbox, job, sign)

    def sign(self, name: str, sign: Mark, agent_id: str | None = None) -> None:
        sign = structs.replace(sign, agent_id=agent_id)
        if name == LEAD:
            # What the lead is told needs no answer: it has arrived once the lead goes on.
            sign = Mark(sign.at, sign.record, "completed")
        mailbox = self._mailbox(name)
        mailbox.signs = [*mailbox.signs[-_KEPT // 5 :], structs.replace(sign, text=sign.text and sign.text[:300])]
        for job in filter(None, map(self.job, list(mailbox.waiting))):
            if sign.at >= job.sent.at and sign.record != job.sent.record:
                self._deliver(mailbox, job, sign)

    def _deliver(self, mailbox: Mailbox, job: Job, sign: Mark) -> None:
        if job.packet not in mailbox.waiting or job.undeliverable:
            return
        if job.recipient and sign.agent_id not in (None, job.recipient):
            return
        if job.heard is None:
            self.change(job).heard = Mark(sign.at, sign.record)
        if sign.status:
            self.change(job).stopped = sign
            mailbox.waiting.remove(job.packet)

    def _bind(self, agent_id: str, job: Job) -> None:
        agent = self.agent(agent_id)
        if agent.last_at and (not agent.jobs or agent.last_at > job.sent.at):
            self.misread[agent_id] = None
        agent.name, agent.jobs = job.target, sorted([*agent.jobs[-_KEPT:], (job.sent.at, job.packet)])
        self.started(job)

    def started(self, job: Job) -> None:
        self.session.unstarted = [each for each in self.session.unstarted if each[1] != job.packet]

    def refuse(self, job: Job, mark: Mark) -> None:
        """It never reached its target."""
        self.change(job).undeliverable = True
        job.heard, job.ended = None, mark
        self.started(job)

    def begin_turn(self, job: Job, live: bool) -> None:
        self.session.turn, self.session.unstarted = job.packet, []
        if live:
            turns = self.note("turns", Turns)
            turns.begun = [*turns.begun[-10 * _KEPT :], (job.sent.at, job.packet)]

    def turn_at(self, at: int) -> Job | None:
        """Among those that hooks told of."""
        begun = self.note("turns", Turns).begun
        return self.job(
            next((packet for sent, packet in reversed(begun) if sent <= at), begun[0][1] if begun else None)
        )

    def _unbind(self, agent_id: str, job: Job) -> None:
        agent = self.agent(agent_id)
        agent.name, agent.jobs = None, []
        self.change(job).heard = job.stopped = job.guessed = None
        self.misread[agent_id] = None

    def _mailbox(self, name: str) -> Mailbox:
        return self.note(f"mailbox/{name}", Mailbox)

    def _prompt_key(self, prompt: str) -> str:
        return f"{self._group}/prompt/{fingerprint(prompt.strip())}"

    def note(self, key: str, kind: type[Note]) -> Note:
        note = self._notes.get(f"{self._group}/{key}", kind) or kind()
        self._notes.put(f"{self._group}/{key}", note)
        return note
