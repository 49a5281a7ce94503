"""Coordinates for the floor plan's rooms, and for arrows that never cross one.

Rooms are stacked in columns. An arrow leaves by a door in a side wall, runs up or down the *gutter* between two
columns, and gets past a column through a *gap* between two of its rooms. Walls, gutters and gaps all grow to hold what
uses them, so there is always a way. The many arrows of a hub share one *trunk* and part near their own rooms.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from rooms.geometry.columns import Place
from rooms.geometry.line_order import Segment, assign_tracks

LABEL_HEIGHT = 20

_PITCH = 24  # Doors and the tops of rooms lie on this lattice, so that facing doors line up.
_MARGIN, _GUTTER, _TRACK, _CLEARANCE = 20, 96, 10, 14
_DROP = 44  # The height that an arrow to the room beneath needs for its label.
_HUB = 3  # More arrows than this into or out of a room share a trunk.

Point = tuple[int, int]
Trunk = tuple[str | None, str | None]
Wall = tuple[str, int]
"""A room, and the gutter that this wall of it faces. Gutter n lies to the right of column n."""


@dataclass(frozen=True, slots=True)
class Box:
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True, slots=True)
class Link:
    source: str
    target: str
    label_width: int


@dataclass(frozen=True, slots=True)
class Path:
    points: tuple[Point, ...]
    label: Box


@dataclass(frozen=True, slots=True)
class Layout:
    width: int
    height: int
    boxes: dict[str, Box]
    paths: dict[Link, Path]


@dataclass(slots=True)
class _Way:
    """An arrow on its way to having coordinates, described from its trunk's end (`near`) to its own (`far`)."""

    link: Link
    trunk: Trunk
    near: str
    far: str
    gutters: list[int]
    gaps: list[tuple[int, int]] = field(default_factory=list)
    ys: list[int] = field(default_factory=list)

    @property
    def walls(self) -> tuple[Wall, Wall]:
        return (self.near, self.gutters[0]), (self.far, self.gutters[-1])


def lay_out(places: Sequence[Place], sizes: Mapping[str, tuple[int, int]], links: Sequence[Link]) -> Layout:
    """`sizes` holds each room's least width and height."""
    return _Planner(places, sizes, links).layout() if places else Layout(0, 0, {}, {})


class _Planner:
    def __init__(self, places: Sequence[Place], sizes: Mapping[str, tuple[int, int]], links: Sequence[Link]) -> None:
        self.places = places
        self.column = {place.room: place.column for place in places}
        self.stacks: list[list[str]] = [[] for _ in range(max(self.column.values()) + 1)]
        for place in places:
            self.stacks[place.column].append(place.room)
        self.row = {room: row for stack in self.stacks for row, room in enumerate(stack)}
        self.widths = [max((sizes[room][0] for room in stack), default=0) for stack in self.stacks]
        self.height = {room: sizes[room][1] for room in self.column}
        self.top: dict[str, int] = {}
        self.drops = [link for link in links if self._is_drop(link)]
        self.under_a_drop = {max(link.source, link.target, key=self.row.__getitem__) for link in self.drops}
        self.ways = self._ways([link for link in links if not self._is_drop(link)])
        self.crossing: defaultdict[tuple[int, int], dict[Trunk, int]] = defaultdict(dict)

    def layout(self) -> Layout:
        self._make_room_for_doors()
        self._stack()
        self._choose_gaps()
        self._stack()
        self._level_crossings()
        self._open_doors()
        return self._spread()

    def _is_drop(self, link: Link) -> bool:
        same_column = self.column[link.source] == self.column[link.target]
        return same_column and abs(self.row[link.source] - self.row[link.target]) == 1

    def _ways(self, links: list[Link]) -> list[_Way]:
        leaving, entering = Counter(link.source for link in links), Counter(link.target for link in links)
        ways = []
        for link in links:
            near, far = link.source, link.target
            trunk: Trunk = (near, far)
            if entering[far] > max(_HUB, leaving[near]):
                trunk, near, far = (None, far), far, near
            elif leaving[near] > _HUB:
                trunk = (near, None)
            start, end = self.column[near], self.column[far]
            gutters = range(start, end) if start < end else range(start - 1, end - 1, -1)
            ways.append(_Way(link, trunk, near, far, list(gutters) or [start]))
        return ways

    def _make_room_for_doors(self) -> None:
        doors = {(wall, way.trunk) for way in self.ways for wall in way.walls}
        for (room, _), count in Counter(wall for wall, _ in doors).items():
            self.height[room] = max(self.height[room], _PITCH * count + 20)

    def _bottom(self, room: str) -> int:
        return self.top[room] + self.height[room]

    def _stack(self) -> None:
        def needed(column: int, row: int) -> int:
            crossings = len(self.crossing[column, row])
            return 24 + (12 * crossings + 12 if crossings else 0)

        ceiling = max(needed(column, 0) for column in range(len(self.stacks)))
        for place in self.places:
            row = self.row[place.room]
            top = ceiling
            if row:
                top = self._bottom(self.stacks[place.column][row - 1]) + needed(place.column, row)
                top += _DROP if place.room in self.under_a_drop else 0
            if place.beside is not None:
                top = max(top, self.top[place.beside])
            self.top[place.room] = ceil(top / _PITCH) * _PITCH

    def _gap(self, column: int, row: int) -> range:
        """The heights at which an arrow may pass above this row of a column. The last gap is under every room."""
        stack = self.stacks[column]
        start = self._bottom(stack[row - 1]) + 12 if row else 12
        if row == len(stack):
            return range(start, max(map(self._bottom, self.top)) + 12 * len(self.crossing[column, row]) + 36)
        return range(start, self.top[stack[row]] - 11 - (_DROP if stack[row] in self.under_a_drop else 0))

    def _choose_gaps(self) -> None:
        for way in self.ways:
            y = self.top[way.near] + 2 * _PITCH
            # A trunk takes no notice of where its branches end, so that they all choose the same gaps.
            goal = y if None in way.trunk else self.top[way.far] + 2 * _PITCH
            for before, after in pairwise(way.gutters):
                column = max(before, after)
                gaps = [self._gap(column, row) for row in range(len(self.stacks[column]) + 1)]
                options = [(min(max(y, gap.start), gap.stop), row) for row, gap in enumerate(gaps)]
                _, y, row = min(
                    (abs(at - y) + abs(at - goal) + self._crowding(column, row, way.trunk), at, row)
                    for at, row in options
                )
                way.gaps.append((column, row))
                self.crossing[column, row][way.trunk] = 0

    def _crowding(self, column: int, row: int, trunk: Trunk) -> int:
        others = self.crossing[column, row]
        return 0 if trunk in others else 20 * len(others)

    def _level_crossings(self) -> None:
        taken: defaultdict[int, dict[int, Trunk]] = defaultdict(dict)
        for way in self.ways:
            y = self.top[way.near] + 2 * _PITCH
            for column, row in way.gaps:
                if not self.crossing[column, row][way.trunk]:
                    # Off the doors' lattice, and if possible not in line with another arrow in the next column.
                    free = [at for at in self._gap(column, row) if at % _PITCH in (8, 16) and at not in taken[column]]
                    beside = [taken[column - 1], taken[column + 1]]
                    _, _, y = min(
                        (any(other.get(at, way.trunk) != way.trunk for other in beside), abs(at - y), at) for at in free
                    )
                    taken[column][y] = way.trunk
                    self.crossing[column, row][way.trunk] = y
                y = self.crossing[column, row][way.trunk]
                way.ys.append(y)

    def _open_doors(self) -> None:
        doors: defaultdict[Wall, dict[Trunk, int]] = defaultdict(dict)

        def choices(wall: Wall, trunk: Trunk) -> set[int]:
            if trunk in doors[wall]:
                return {doors[wall][trunk]}
            slots = range(self.top[wall[0]] + _PITCH, self._bottom(wall[0]) - 19, _PITCH)
            return set(slots) - set(doors[wall].values())

        for way in self.ways:
            near, far = way.walls
            if not way.gaps and (facing := choices(near, way.trunk) & choices(far, way.trunk)):
                wish = max(self.top[way.near], self.top[way.far]) + 2 * _PITCH + 1
                _, doors[near][way.trunk] = _, doors[far][way.trunk] = min((abs(y - wish), y) for y in facing)

        heading: defaultdict[Wall, dict[Trunk, int]] = defaultdict(dict)
        for way in self.ways:
            onward = way.ys or [self.top[way.far] + 2 * _PITCH, self.top[way.near] + 2 * _PITCH]
            for wall, y in zip(way.walls, (onward[0], onward[-1]), strict=True):
                if way.trunk not in doors[wall]:
                    heading[wall].setdefault(way.trunk, y)
        for wall, wishes in heading.items():
            for trunk, wish in wishes.items():
                _, doors[wall][trunk] = min((abs(y - wish), y) for y in choices(wall, trunk))
            in_order = sorted(doors[wall][trunk] for trunk in wishes)
            doors[wall].update(zip(sorted(wishes, key=wishes.__getitem__), in_order, strict=True))

        users: defaultdict[tuple[int, int], set[Trunk]] = defaultdict(set)
        for (_, gutter), opened in doors.items():
            for trunk, y in opened.items():
                users[gutter, y].add(trunk)

        def door(wall: Wall, trunk: Trunk) -> int:
            # Facing doors of different arrows step apart, or the two would read as one line.
            y = doors[wall][trunk]
            return y if len(users[wall[1], y]) == 1 else y - 3 if self._faces_right(wall) else y + 3

        for way in self.ways:
            near, far = way.walls
            way.ys = [door(near, way.trunk), *way.ys, door(far, way.trunk)]

    def _faces_right(self, wall: Wall) -> bool:
        return self.column[wall[0]] == wall[1]

    def _label_end(self, way: _Way) -> int:
        """0 for the near door, -1 for the far one. Labels keep to a gutter's right side when they can."""
        near, far = way.walls
        return 0 if None not in way.trunk and self._faces_right(far) and not self._faces_right(near) else -1

    def _segments(self) -> list[dict[Trunk, Segment]]:
        segments: list[dict[Trunk, Segment]] = [defaultdict(Segment) for _ in self.stacks]
        for way in self.ways:
            columns = [self.column[way.near], *(column for column, _ in way.gaps), self.column[way.far]]
            for step, gutter in enumerate(way.gutters):
                if way.ys[step] != way.ys[step + 1]:
                    segment = segments[gutter][way.trunk]
                    for end in (step, step + 1):
                        (segment.left if columns[end] == gutter else segment.right).add(way.ys[end])
        return segments

    def _spread(self) -> Layout:
        """Give each gutter the width for its labels and tracks, which settles every x."""
        segments = self._segments()
        zones: defaultdict[tuple[int, bool], int] = defaultdict(lambda: _CLEARANCE + 4)
        for way in self.ways:
            wall = way.walls[self._label_end(way)]
            side = wall[1], self._faces_right(wall)
            zones[side] = max(zones[side], way.link.label_width + _CLEARANCE + 10)

        lefts, tracks, x = [], {}, _MARGIN
        for gutter, width in enumerate(self.widths):
            lefts.append(x)
            numbers = assign_tracks(segments[gutter])
            needed = zones[gutter, True] + _TRACK * max(numbers.values(), default=0) + zones[gutter, False]
            span = max(needed, _GUTTER) if gutter + 1 < len(self.widths) else needed if numbers else _MARGIN
            first = x + width + zones[gutter, True] + (span - needed) // 2
            tracks.update({(gutter, trunk): first + _TRACK * number for trunk, number in numbers.items()})
            x += width + span

        boxes = {
            room: Box(lefts[column], self.top[room], self.widths[column], self.height[room])
            for room, column in self.column.items()
        }
        paths = {link: self._drop(link, boxes) for link in self.drops}
        paths |= {way.link: self._path(way, boxes, tracks, segments) for way in self.ways}
        lowest = max([*map(self._bottom, boxes), *(y for way in self.ways for y in way.ys)])
        return Layout(x, lowest + _MARGIN, boxes, paths)

    def _drop(self, link: Link, boxes: dict[str, Box]) -> Path:
        source, target = boxes[link.source], boxes[link.target]
        upper, lower = sorted((source, target), key=lambda box: box.y)
        x = upper.x + upper.width // 2
        if any((other.source, other.target) == (link.target, link.source) for other in self.drops):
            x += upper.width // 4 * (-1 if source is upper else 1)
        points = (x, upper.y + upper.height), (x, lower.y)
        label = _label(x, lower.y - (38 if source is upper else 30), link)
        return Path(points if source is upper else points[::-1], label)

    def _path(
        self,
        way: _Way,
        boxes: dict[str, Box],
        tracks: dict[tuple[int, Trunk], int],
        segments: list[dict[Trunk, Segment]],
    ) -> Path:
        xs = [boxes[wall[0]].x + (boxes[wall[0]].width if self._faces_right(wall) else 0) for wall in way.walls]
        points = [(xs[0], way.ys[0])]
        for gutter, (before, after) in zip(way.gutters, pairwise(way.ys), strict=True):
            if before != after:
                points += [(tracks[gutter, way.trunk], before), (tracks[gutter, way.trunk], after)]
        points.append((xs[1], way.ys[-1]))

        end = self._label_end(way)
        wall, y = way.walls[end], way.ys[end]
        if len(points) == 2 and not any(each.passes(y, LABEL_HEIGHT) for each in segments[wall[1]].values()):
            x = sum(xs) // 2
        else:
            x = xs[end] + (_CLEARANCE + way.link.label_width // 2) * (1 if self._faces_right(wall) else -1)
        return Path(tuple(points if way.near == way.link.source else reversed(points)), _label(x, y, way.link))


def _label(x: int, y: int, link: Link) -> Box:
    return Box(x - link.label_width // 2, y - LABEL_HEIGHT // 2, link.label_width, LABEL_HEIGHT)
