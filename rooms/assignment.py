"""Which room each agent of a run is in."""

from collections.abc import Mapping

from handoffs.queries.snapshots import Snapshot

_Kind = tuple[str | None, str | None, str | None, str | None, bool]


def assign_rooms(snapshot: Snapshot, placements: Mapping[str, str]) -> dict[str, str]:
    """Each agent's room, in the order in which the agents first appeared."""
    # By name, so that a tie does not go by the order in which the database happened to return them.
    appeared = {agent: snapshot.presences[agent].first_at for agent in sorted(snapshot.presences)}
    follows: dict[str, str | None] = {}
    for (source, *receivers, is_child), at in _first_of_each_kind(snapshot).items():
        for agent in (source, *receivers):
            if agent and appeared.setdefault(agent, at) > at:
                appeared[agent] = at
        for receiver in filter(None, receivers) if source else ():
            follows[receiver] = follows.get(receiver, source) if is_child else None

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


def _first_of_each_kind(snapshot: Snapshot) -> dict[_Kind, int]:
    """A long run has few kinds of packet: by source, first target, target, owner, and whether it is a child."""
    kinds: dict[_Kind, int] = {}
    for key, packet in snapshot.packets.items():
        state = packet.state
        if terms := packet.terms:
            is_child = terms.parent_id not in (None, key)
            kinds.setdefault((terms.source, terms.target, state.target, state.owner, is_child), terms.at)
        else:
            kinds.setdefault((None, None, state.target, state.owner, False), packet.first_at)
    return kinds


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
