"""Which room each agent of a run is in."""

from collections.abc import Mapping

from handoffs.snapshots import Snapshot


def seat(snapshot: Snapshot, placements: Mapping[str, str]) -> dict[str, str]:
    """Each agent's room, in the order in which the agents first appeared."""
    appeared = {agent: presence.first_at for agent, presence in snapshot.presences.items()}
    follows: dict[str, str | None] = {}
    for packet in snapshot.packets.values():
        at, first_target = packet.created_at, packet.terms.target if packet.terms else None
        for agent in (packet.source, first_target, packet.target, packet.state.owner):
            if agent and appeared.setdefault(agent, at) > at:
                appeared[agent] = at
        for receiver in (first_target, packet.target, packet.state.owner) if packet.terms else ():
            if receiver and packet.parent_id in (None, packet.id):
                follows[receiver] = None
            elif receiver:
                follows.setdefault(receiver, packet.source)

    rooms = {agent: presence.room for agent, presence in snapshot.presences.items() if presence.room}
    rooms |= {agent: room for agent, room in placements.items() if agent in appeared}
    for agent in appeared:
        _follow(agent, follows, rooms)
    return {agent: rooms[agent] for agent in sorted(appeared, key=appeared.__getitem__)}


def by_room(seats: Mapping[str, str]) -> dict[str, list[str]]:
    rooms: dict[str, list[str]] = {}
    for agent, room in seats.items():
        rooms.setdefault(room, []).append(agent)
    return rooms


def _follow(agent: str, follows: Mapping[str, str | None], rooms: dict[str, str]) -> None:
    """Seat an agent that received only child packets with whoever sent the first of them."""
    trail: dict[str, None] = {}
    while agent not in rooms and agent not in trail and (leader := follows.get(agent)):
        trail[agent] = None
        agent = leader
    if agent in trail:
        # Those in the circle get rooms of their own, and those who led into it join the one that they followed.
        walked = list(trail)
        rooms.update((each, each) for each in walked[walked.index(agent) :])
    room = rooms.setdefault(agent, agent)
    for follower in trail:
        rooms.setdefault(follower, room)
