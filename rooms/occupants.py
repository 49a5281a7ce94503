"""Who is shown in each room of the floor plan, in what order, and the one line that says what each is doing."""

from collections import defaultdict
from dataclasses import dataclass, field

from rooms.scene import PROBLEMS, URGENCY, Agent, Handoff, Scene, Tone, worst

FOLD_PAST = 8
_DEEPEST = 3
_FAILURES = {
    "rejected": "Stopped at the gate",
    "bad handoff": "Got a bad handoff",
    "loop": "Caught in a loop",
    "bad result": "Returned a bad result",
    "out of scope": "Went out of scope",
    "illegal step": "Took an illegal step",
    "disputed": "Left a dispute unsettled",
}


@dataclass(slots=True)
class Occupant:
    name: str
    tone: Tone
    line: str
    age: float | None = None
    """How long it has been in its call or, between calls, at its work."""
    depth: int = 0
    lead: str | None = None
    """The agent in this room that it works for."""
    on_path: bool = False
    folded: int = 0
    """How many agents this entry stands for, when it is not one agent's seat."""


@dataclass(slots=True)
class Occupancy:
    occupants: list[Occupant] = field(default_factory=list)
    tone: Tone = Tone.DONE
    progress: str = ""
    progress_tone: Tone = Tone.DONE


def occupancies(scene: Scene) -> dict[str, Occupancy]:
    """Every room with all its agents, each worker after the agent that it works for."""
    received: defaultdict[str, list[Handoff]] = defaultdict(list)
    sent: defaultdict[str, list[Handoff]] = defaultdict(list)
    fan_out: defaultdict[str, list[Handoff]] = defaultdict(list)
    for handoff in scene.handoffs:
        received[handoff.target].append(handoff)
        sent[handoff.source].append(handoff)
        if (
            handoff.parent is not None
            and handoff.source_room == handoff.target_room
            and not (handoff.handled or handoff.joins)
        ):
            fan_out[handoff.target_room].append(handoff)

    members: defaultdict[str, dict[str, Occupant]] = defaultdict(dict)
    for name, agent in scene.agents.items():
        inbound = received[name]
        # The other branches of a fan-in say nothing of the work.
        own = [each for each in inbound if not each.joins or each.tone in PROBLEMS] or inbound
        # The newest of the most pressing.
        pressing = max(reversed(own), key=lambda each: URGENCY[each.target_tone], default=None)
        occupant = Occupant(name, *_activity(agent, pressing, sent[name], scene))
        if occupant.tone in (Tone.DONE, Tone.TAINTED) and any(each.blames_source for each in sent[name]):
            occupant.tone, occupant.line = Tone.FAILED, "Made a bad handoff"
        if pressing and occupant.tone is Tone.WORKING:
            since = pressing.call_since if pressing.call else pressing.acknowledged
            occupant.age = None if since is None else scene.age(since, pressing)
        occupant.on_path = any(each.on_path for each in inbound) or any(
            each.on_path and each.blames_source for each in sent[name]
        )
        if inbound and inbound[0].parent is not None and inbound[0].source_room == agent.room:
            occupant.lead = inbound[0].source
        members[agent.room][name] = occupant

    rooms = {}
    for room in scene.rooms():
        occupancy = rooms[room] = Occupancy(
            _as_tree(members[room]), worst(each.tone for each in members[room].values())
        )
        if children := fan_out[room]:
            done = sum(each.tone is Tone.DONE for each in children)
            occupancy.progress = f"{done:,} of {len(children):,} done"
            occupancy.progress_tone = worst(each.tone for each in children if each.tone in PROBLEMS)
    return rooms


def evaluation(occupants: list[Occupant], limit: int) -> list[Occupant]:
    """At most `limit` seats and one entry for the rest. Past eight workers, only the unhealthy keep a seat."""
    if len(occupants) <= min(limit, FOLD_PAST + 1):
        return occupants
    leads = {each.lead for each in occupants}

    def rank(each: Occupant) -> tuple[bool, int, bool]:
        return each is occupants[0], URGENCY[each.tone] if each.tone in PROBLEMS else 0, each.name in leads

    pressing = sum(each.tone in PROBLEMS for each in occupants[1:])
    kept = {each.name for each in sorted(occupants, key=rank, reverse=True)[: min(limit, max(pressing + 1, 4))]}
    rest = [each for each in occupants if each.name not in kept]
    counts = {
        "in trouble": sum(each.tone in PROBLEMS for each in rest),
        "working": sum(each.tone is Tone.WORKING for each in rest),
        "waiting": sum(each.tone is Tone.WAITING for each in rest),
        "done": sum(each.tone is Tone.DONE for each in rest),
    }
    line = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    line = line.replace(f"{len(rest):,}", "All") if len(rest) in counts.values() else line
    depth = min(min(each.depth for each in rest), 1)
    others = Occupant(f"{len(rest):,} more", worst(each.tone for each in rest), line, depth=depth, folded=len(rest))
    others.lead = occupants[0].name if depth else None
    others.on_path = any(each.on_path for each in rest)
    return [*(each for each in occupants if each.name in kept), others]


def _as_tree(members: dict[str, Occupant]) -> list[Occupant]:
    workers: defaultdict[str | None, list[Occupant]] = defaultdict(list)
    for each in members.values():
        workers[each.lead].append(each)
    ordered: dict[str, Occupant] = {}
    # Agents that work for each other in a circle have no root, so any that is left over starts a tree.
    for root in [*workers[None], *members.values()]:
        if root.name in ordered:
            continue
        root.lead = None
        stack = [(root, 0)]
        while stack:
            each, depth = stack.pop()
            if each.name not in ordered:
                ordered[each.name], each.depth = each, min(depth, _DEEPEST)
                stack += [(worker, depth + 1) for worker in reversed(workers[each.name])]
    return list(ordered.values())


def _activity(agent: Agent, handoff: Handoff | None, sent: list[Handoff], scene: Scene) -> tuple[Tone, str]:
    if agent.asking is not None:
        return Tone.APPROVAL, "Needs your approval"
    tone = handoff.target_tone if handoff else Tone.DONE
    if handoff and tone is Tone.UNACKNOWLEDGED:
        return tone, f"Silent for {scene.length(scene.age(handoff.sent, handoff))}"
    if handoff and tone is Tone.FAILED and (handoff.declined or handoff.word in ("failed", "blocked")):
        what, reason = "Declined" if handoff.declined else handoff.word.capitalize(), handoff.note.partition(": ")[2]
        return tone, f"{what}: {reason}" if reason else what
    if handoff and handoff.word == "stalled" and handoff.call and tone is Tone.FAILED:
        return tone, f"Stalled in {handoff.call}"
    if handoff and tone is Tone.FAILED:
        return tone, _FAILURES.get(handoff.word, handoff.word.capitalize())
    if tone is Tone.APPROVAL:
        return tone, "Needs your approval"
    if tone is Tone.TAINTED:
        return tone, "Got a bad handoff" if handoff and handoff.clears_target else "Built on a bad result"
    if tone is Tone.WAITING:
        return tone, "Yet to acknowledge"
    # A traced agent that has finished has passed control on, and waits for nothing.
    has_left = handoff is not None and handoff.traced and tone is Tone.DONE
    waiting_on = 0 if has_left else sum(each.ended is None for each in sent)
    if waiting_on and (handoff is None or handoff.status == "waiting_on_children" or tone is Tone.DONE):
        return Tone.WAITING, f"Waiting on {waiting_on:,} handoff{'s' * (waiting_on != 1)}"
    if handoff and tone is Tone.WORKING and handoff.call:
        return tone, f"Calling {handoff.call}"
    if handoff and tone is Tone.WORKING:
        return tone, (agent.said if agent.said_at >= handoff.sent else "") or handoff.objective or "Working"
    if handoff:
        return tone, handoff.summary or ("Recovered" if handoff.tone in PROBLEMS else handoff.word.capitalize())
    if sent:
        return Tone.DONE, f"Sent {len(sent):,} handoff{'s' * (len(sent) != 1)}"
    return Tone.WAITING, agent.said or agent.role or "No handoffs yet"
