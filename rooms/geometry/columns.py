"""Which column of the floor plan each room stands in.

A room is placed when it first takes part in a handoff, from what had happened until then. Later traffic therefore
never moves it to another column or past another room.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

COLUMNS = 4

# Costs are in rough pixels of extra height.
_ROOM, _SEAT, _MOST_SEATS = 90, 40, 9
_BENEATH, _BACKWARDS, _PER_COLUMN_CROSSED, _PER_COLUMN_FROM_THE_START = 60, 100, 300, 150


@dataclass(frozen=True, slots=True)
class Place:
    room: str
    column: int
    beside: str | None = None
    """The room that brought this one in. It never stands higher than that one."""


def place_rooms(traffic: Iterable[tuple[str, str, str, str]], rooms: Iterable[str]) -> list[Place]:
    """Place `rooms`, top to bottom, from each handoff's (source room, source, target room, target) in order."""
    wanted = dict.fromkeys(rooms)
    floor = _Floor()
    for source_room, source, target_room, target in traffic:
        for room, agent, sender in ((source_room, source, None), (target_room, target, source_room)):
            if room in wanted:
                floor.seats[room].add(agent)
                if room not in floor.places:
                    floor.place(room, sender)
        if len(floor.places) == len(wanted):
            break
    for room in wanted:
        if room not in floor.places:
            _, bottoms = floor.heights()
            floor.places[room] = Place(room, bottoms.index(min(bottoms)))
    return list(floor.places.values())


class _Floor:
    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self.seats: defaultdict[str, set[str]] = defaultdict(set)
        self.heading: dict[str, int] = {}

    def heights(self) -> tuple[dict[str, int], list[int]]:
        """The top of each room and the bottom of each column, given the seats seen so far."""
        tops: dict[str, int] = {}
        bottoms = [0] * COLUMNS
        for room, place in self.places.items():
            tops[room] = max(bottoms[place.column], 0 if place.beside is None else tops[place.beside])
            bottoms[place.column] = tops[room] + _ROOM + _SEAT * min(len(self.seats[room]) or 1, _MOST_SEATS)
        return tops, bottoms

    def place(self, room: str, sender: str | None) -> None:
        tops, bottoms = self.heights()
        if sender is None or sender not in self.places:
            column = min(range(COLUMNS - 1), key=lambda each: bottoms[each] + _PER_COLUMN_FROM_THE_START * each)
            self.places[room], self.heading[room] = Place(room, column), 1
            return

        start, heading = self.places[sender].column, self.heading[sender]

        def cost(column: int) -> int:
            ahead = (column - start) * heading
            turn = 0 if ahead > 0 else _BENEATH if ahead == 0 else _BACKWARDS
            return max(bottoms[column], tops[sender]) + turn + _PER_COLUMN_CROSSED * max(abs(ahead) - 1, 0)

        column = min(range(COLUMNS), key=cost)
        if column != start:
            heading = 1 if column > start else -1
        elif not 0 <= column + heading < COLUMNS:
            # A chain that meets the edge turns back along the next row, which keeps its arrows short.
            heading = -heading
        self.places[room], self.heading[room] = Place(room, column, sender), heading
