"""Rooms that name the only people who may decide for them."""

from collections.abc import Iterator, Mapping

from django.contrib.auth.models import User

from dashboard.accounts.models import RoomDeciders
from handoffs.models import EventRow, Project
from handoffs.protocol.escalations import Escalation
from handoffs.protocol.packets import Packet
from handoffs.protocol.refusals import Refused
from handoffs.queries.snapshots import Snapshot, snapshot
from handoffs.store import log
from handoffs.store.placements import placements
from rooms.assignment import assign_rooms


def check_may_decide(project: Project, escalation: Escalation, user: User | None) -> None:
    """Raises Refused unless every room concerned that names people names this one. None stands for an API token."""
    for room, people in deciders_of(project, escalation).items():
        if not people:
            message = f"Nobody may decide for the room {room} until an admin names someone under Settings, Members."
            raise Refused("forbidden", message)
        if user is None or user.username not in people:
            how = ", signed in: a token cannot" if user is None else ""
            raise Refused("forbidden", f"Only {' or '.join(people)} may decide for the room {room}{how}.")


def deciders_of(project: Project, escalation: Escalation) -> dict[str, list[str]]:
    """Those of the escalation's rooms that name people, each with their usernames."""
    named = list(RoomDeciders.objects.filter(project=project).order_by("room").prefetch_related("people"))
    rooms = rooms_concerned(project, snapshot(project, escalation.run_id), escalation) if named else set()
    return {each.room: sorted(user.username for user in each.people.all()) for each in named if each.room in rooms}


def rooms_concerned(project: Project, run: Snapshot | None, escalation: Escalation) -> set[str]:
    """Later events can add a room and never take one away, so an agent cannot shop for a laxer one."""
    if run is None:
        return set()
    placed = placements(project.pk)
    agents = set(filter(None, [escalation.asker or _bound_agent(project, escalation)]))
    if packet := run.packets.get(escalation.packet_id or ""):
        agents.update(_receivers(packet, run.run.last_seq))
    seats = assign_rooms(run, placed)
    rooms = {seats[agent] for agent in agents if agent in seats}
    # Its first request counts too, or it could withdraw that, move, and ask again.
    first = next((each for each in run.escalations.values() if each.asker == escalation.asker), escalation)
    for seq in {first.raised_seq or 0, escalation.raised_seq or 0}:
        for agent in _with_leaders(run, agents, placed, seq):
            presence = run.presences.get(agent)
            rooms.update([agent, placed.get(agent, agent), *(presence.rooms if presence else ())])
    return rooms


def _bound_agent(project: Project, escalation: Escalation) -> str | None:
    """A request with no actor still comes from the one agent that its token may speak as."""
    sender_id = EventRow.objects.get(project=project, seq=escalation.raised_seq or 0).sender_id
    token = project.tokens.filter(digest__startswith=sender_id.removeprefix("token:")).first()
    return token.agent if token else None


def _receivers(packet: Packet, seq: int) -> Iterator[str]:
    if packet.terms:
        yield packet.terms.target
    for step in packet.steps:
        if step.seq <= seq and (agent := {"ack": step.actor, "assign": step.value}.get(step.kind)):
            yield agent


def _with_leaders(run: Snapshot, agents: set[str], placed: Mapping[str, str], seq: int) -> set[str]:
    """The agents, and those in whose room they sat at `seq` for having received nothing but child packets."""
    follows: dict[str, str | None] = dict.fromkeys(placed)
    for packet in run.packets.values():
        for receiver in _receivers(packet, seq) if packet.terms and packet.terms.seq <= seq else ():
            if packet.parent_id in (None, packet.id):
                follows[receiver] = None
            else:
                follows.setdefault(receiver, packet.source)
    found, waiting = set(agents), list(agents)
    while waiting:
        agent = waiting.pop()
        if (leader := follows.get(agent)) and leader not in found and not _had_joined(run, agent, seq):
            found.add(leader)
            waiting.append(leader)
    return found


def _had_joined(run: Snapshot, agent: str, seq: int) -> bool:
    presence = run.presences.get(agent)
    if presence is None or not presence.rooms:
        return False
    joins = EventRow.objects.filter(
        project_id=run.project_id, run_id=run.run.id, seq__lte=seq, type="agent.joined", actor=agent
    )
    return any(event.details.get("room") for events in log.batches(joins) for event in events)
