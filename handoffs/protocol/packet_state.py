"""A packet's steps, in order, give its delivery, its status and its verdict."""

from msgspec import structs

from handoffs.protocol.packets import FINAL, Packet, State, Step, Verdict
from handoffs.protocol.steps import order

_WORKING = frozenset({"running", "waiting_on_children", "waiting_on_tool"})
_WORST_FIRST = ("VIOLATION", "FAIL", "INCONCLUSIVE", "WARN", "PASS")
PERSON = "person"
"""The key of a person's verdict, which overrides all others."""


class PacketEvaluation:
    """The state of a packet, with what the rules for findings need to know of how it got there."""

    def __init__(self, packet: Packet, closed: bool) -> None:
        self.packet = packet
        self.terms = packet.terms
        self.state = State(target=packet.terms.target if packet.terms else None, closed=closed)
        self.illegal: list[str] = []
        self.acknowledgements: list[Step] = []
        """Those that count, since the last reassignment."""
        self.hasty: Step | None = None
        """The first tool call or result with no acknowledgement before it."""
        self._taken_at: int | None = None
        self._announced = self._worked = self._rejected = False
        self._ended_by: str | None = None
        self._former_targets: set[str | None] = set()

        self._pass_gate()
        for step in self._ordered_steps():
            self._take(step)
        self._conclude()

    def _pass_gate(self) -> None:
        if self.terms is None:
            return
        ruling, release = self.terms.ruling, self.packet.release
        if ruling.action == "deny":
            why = ruling.violations[0].message if ruling.violations else ""
            self._reject("GATE_REJECTED", self.terms.at, f"The gate denied it: {why}")
        elif release and release.state == "rejected":
            self._reject("GATE_REJECTED", release.at, f"{release.by} rejected it at the gate: {release.note}")
        elif release and release.state == "expired":
            self._reject("GATE_REJECTED", release.at, "It was held at the gate and nobody decided in time")

    def _ordered_steps(self) -> list[Step]:
        steps = sorted(self.packet.steps, key=order)
        if self.packet.is_traced:
            # A later trace may go on with work that an earlier one showed as ended.
            outcomes = [step for step in steps if step.kind in ("status", "end")]
            steps = [step for step in steps if step not in outcomes[:-1]] if len(outcomes) > 1 else steps
        target = self.state.target
        if target is None:
            # Without packet.created, whoever took it or worked on it must be the target.
            receivers = (step.actor for step in steps if step.kind in ("ack", "tool", "reject", "end") and step.actor)
            target = self.state.target = next(receivers, None)
        if "assign" not in [step.kind for step in steps]:
            return steps
        # A new target whose clock is behind seems to act before it was given the packet: move it up to that moment.
        known, lag = {target}, {}
        for step in steps:
            if step.kind == "assign" and step.value not in known:
                known.add(step.value)
                first = next((each.at for each in steps if each.actor == step.value), step.at)
                lag[step.value] = max(0, step.at - first)
        lag.pop(None, None)
        if not any(lag.values()):
            return steps
        moved = [
            step if step.kind == "assign" else structs.replace(step, at=step.at + lag.get(step.actor, 0))
            for step in steps
        ]
        return sorted(moved, key=order)

    def _take(self, step: Step) -> None:
        state = self.state
        actor = step.actor or state.target
        work = self._is_work(step, actor)
        if step.illegal_from:
            self.illegal.append(f"{actor} reported a change from {step.illegal_from} to {step.value}, which cannot be")
        elif work and (step.in_hold or self._rejected):
            when = "while the packet was held for approval" if step.in_hold else "though the packet was rejected"
            self.illegal.append(f"{actor} {_deed(step)} {when}")
        elif self._rejected or (step.in_hold and step.kind in ("ack", "status")):
            return
        elif actor in self._former_targets and step.kind in ("tool", "status", "reject"):
            # It says nothing of whether the new target has the packet.
            return
        elif step.kind == "deny":
            self._deny(step)
        elif step.kind == "reject":
            self._decline(step, actor)
        elif step.kind == "assign":
            self._assign(step)
        else:
            if (work or step.kind == "ack") and not step.lost and state.status != "cancelled":
                self._acknowledge(step, actor, work)
            if step.kind == "end":
                self._end(step, actor)
            elif step.kind == "status" and not step.lost:
                self._move(step, actor)

    def _is_work(self, step: Step, actor: str | None) -> bool:
        if step.kind == "end":
            by_source = self.terms is not None and actor == self.terms.source != self.state.target
            return step.value != "cancelled" and not by_source
        return step.kind == "tool" or (step.kind == "status" and step.value in _WORKING)

    def _reject(self, reason: str, at: int, why: str) -> None:
        self._rejected = True
        state = self.state
        state.status, state.reason, state.ended_at, state.rejection = "cancelled", reason, at, why.removesuffix(": ")
        state.ending = state.result_seq = None

    def _deny(self, step: Step) -> None:
        if self._worked:
            self.illegal.append(f"{step.actor or 'A gate'} denied the packet after work on it had begun")
        else:
            self._reject("GATE_REJECTED", step.at, f"{step.actor or 'A gate'} denied it: {step.text}")

    def _decline(self, step: Step, actor: str | None) -> None:
        if self.state.status not in FINAL:
            self._reject("RECEIVER_REJECTED", step.at, f"{actor} declined it: {step.text}")
        elif self.state.status != "cancelled" and actor == self._ended_by:
            self.illegal.append(f"{actor} declined the packet after ending it as {self.state.status}")

    def _assign(self, step: Step) -> None:
        state = self.state
        if state.status in FINAL:
            return
        if step.value and step.value != state.target:
            self._former_targets = (self._former_targets | {state.target}) - {step.value}
            state.target, state.status = step.value, "assigned"
            self.acknowledgements, self._taken_at, self._announced = [], None, False
        elif state.status == "pending":
            state.status = "assigned"

    def _acknowledge(self, step: Step, actor: str | None, work: bool) -> None:
        if self._taken_at is None:
            self._taken_at = step.at
        self._worked |= work
        if step.kind == "ack":
            self.acknowledgements.append(step if step.actor else structs.replace(step, actor=actor))
        if step.kind == "ack" or step.value == "running":
            self._announced = True
        elif step.kind in ("tool", "end") and not self._announced:
            self.hasty = self.hasty or step
        if self.state.status in ("pending", "assigned"):
            self.state.status = "running"

    def _move(self, step: Step, actor: str | None) -> None:
        state = self.state
        if state.status in FINAL:
            if state.status != "cancelled" and actor == self._ended_by and state.reason != "TIMEOUT":
                self.illegal.append(f"{actor} reported {step.value} after ending the packet as {state.status}")
        elif step.value in _WORKING or (step.value, state.status) == ("assigned", "pending"):
            state.status = step.value or state.status

    def _end(self, step: Step, actor: str | None) -> None:
        state, ending = self.state, step.ending
        assert ending is not None and step.value is not None
        timed_out = ending.reason == "TIMEOUT"
        repeated = step.value == state.status
        if state.status not in FINAL or (timed_out and state.status == "completed" and not repeated):
            state.status, state.ended_at, self._ended_by = step.value, step.at, actor
        elif not repeated:
            crossed = state.status == "cancelled" or (step.value == "cancelled" and actor != self._ended_by)
            if step.value == "completed" and state.reason == "TIMEOUT":
                state.completed = True
            elif not crossed:
                self.illegal.append(f"{actor} reported {step.value} after the packet had ended as {state.status}")
            return
        elif state.result_seq is not None or not step.has_result:
            return
        state.ending, state.reason = ending, ending.reason
        state.result_seq = step.seq if step.has_result else None
        state.completed |= step.value == "completed"

    def _conclude(self) -> None:
        state, packet = self.state, self.packet
        if self._rejected:
            state.delivery = "rejected"
        elif packet.was_held and packet.release is None and state.status != "cancelled":
            state.delivery = "held"
        elif self._taken_at is not None:
            state.delivery, state.owner = "acknowledged", state.target
            state.acknowledged_at = max(self._taken_at, packet.created_at)
            self.acknowledgements.sort(key=lambda step: step.seq)
            if self.acknowledgements:
                state.owner, state.claim_id = self.acknowledgements[0].actor, self.acknowledgements[0].value
        elif state.status == "cancelled":
            state.delivery = "withdrawn"
        elif state.closed or "ack" in packet.overdue:
            state.delivery = "unacknowledged"
        if state.ended_at is not None:
            state.ended_at = max(state.ended_at, state.acknowledged_at or packet.created_at)

        state.verdict = self._verdict()
        if state.verdict and state.verdict.verdict == "VIOLATION" and not self._rejected:
            state.status, state.reason = "blocked", "SCOPE_VIOLATION"
            state.ended_at = state.ended_at or max(state.verdict.at, state.acknowledged_at or packet.created_at)

    def _verdict(self) -> Verdict | None:
        verdicts, ending = self.packet.verdicts, self.state.ending
        if PERSON in verdicts:
            return verdicts[PERSON]
        if not verdicts:
            return ending.check if ending else None
        ours = [ending.check] if ending and ending.check else []
        theirs = [verdicts[key] for key in sorted(verdicts)]
        return min([*ours, *theirs], key=lambda each: _WORST_FIRST.index(each.verdict))


def _deed(step: Step) -> str:
    return f"called {step.text or 'a tool'}" if step.kind == "tool" else f"reported {step.value}"
