"""The floor plan of a run: rooms with seats and doors, and one counted arrow for each direction between two rooms."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import dist

from rooms.geometry.arrow_routing import Box, Link, Point, lay_out
from rooms.geometry.columns import place_rooms
from rooms.occupants import Occupancy, Occupant, evaluation, occupancies
from rooms.scene import PROBLEMS, URGENCY, Handoff, Scene, Tone, worst
from rooms.short_names import width_of

# These bound the size of the page. What is left out is counted, and problems are the last to go.
MOST_ROOMS, MOST_ARROWS, MOST_SEATS, MOST_SEATS_IN_A_ROOM = 48, 90, 96, 14

_HEAD, _SEAT, _FOOT, _INDENT = 36, 40, 16, 24
_AGE, _PROGRESS = 34, 88
_LETTER = 7.4  # A guess, as the font is the viewer's. The browser cuts what does not fit.
_NARROWEST, _WIDEST = 176, 272


@dataclass(frozen=True, slots=True)
class Seat:
    occupant: Occupant
    x: int
    y: int
    text: Box
    short_name: str


@dataclass(frozen=True, slots=True)
class Room:
    name: str
    label: str
    short_label: str
    box: Box
    occupancy: Occupancy
    seats: list[Seat]
    branches: str
    """The lines of its fan-out tree, as SVG path data."""
    doors: str
    on_path: bool

    @property
    def shortened(self) -> list[str]:
        """The whole of each name that is not shown whole."""
        names = [(self.label, self.short_label), *((seat.occupant.name, seat.short_name) for seat in self.seats)]
        return list(dict.fromkeys(whole for whole, short in names if whole != short))

    @property
    def most_pressing(self) -> Occupant | None:
        return max(self.occupancy.occupants, key=lambda each: URGENCY[each.tone], default=None)


@dataclass(frozen=True, slots=True)
class Arrow:
    source: str
    target: str
    count: int
    tone: Tone
    text: str
    description: str
    points: tuple[Point, ...]
    label: Box
    on_path: bool
    guessed: bool
    """All its handoffs are."""

    @property
    def line(self) -> str:
        """SVG path data with rounded corners, stopping short to leave room for the head."""
        points = [*self.points[:-1], _towards(self.points[-1], self.points[-2], 7)]
        data = "M{} {}".format(*points[0])
        for before, corner, after in zip(points, points[1:], points[2:], strict=False):
            radius = min(8, dist(before, corner) / 2, dist(corner, after) / 2)
            start, end = _towards(corner, before, radius), _towards(corner, after, radius)
            data += "L{} {}Q{} {} {} {}".format(*start, *corner, *end)
        return data + "L{} {}".format(*points[-1])


@dataclass(frozen=True, slots=True)
class FloorPlan:
    width: int
    height: int
    rooms: list[Room]
    arrows: list[Arrow]
    rooms_left_out: int
    arrows_left_out: int

    @property
    def problems_first(self) -> list[Room]:
        return sorted(self.rooms, key=lambda room: -URGENCY[room.occupancy.tone])


def floor_plan(scene: Scene, chosen: str | None = None) -> FloorPlan:
    """The `chosen` room and its arrows are drawn even when others have to be left out."""
    everyone = occupancies(scene)
    kept = set(sorted(everyone, key=lambda room: (room != chosen, -_pressure(everyone[room].tone)))[:MOST_ROOMS])
    rooms = [room for room in everyone if room in kept]
    seat_limit = min(max(MOST_SEATS // max(len(rooms), 1), 2), MOST_SEATS_IN_A_ROOM)
    seated = {room: evaluation(everyone[room].occupants, seat_limit) for room in rooms}

    routes: defaultdict[tuple[str, str], list[Handoff]] = defaultdict(list)
    for handoff in scene.handoffs:
        if handoff.source_room != handoff.target_room:
            routes[handoff.source_room, handoff.target_room].append(handoff)
    tones = {route: worst(each.open_tone for each in routes[route]) for route in routes if kept.issuperset(route)}
    drawn = set(sorted(tones, key=lambda route: (-_pressure(tones[route]), chosen not in route))[:MOST_ARROWS])
    texts = {route: _arrow_text(routes[route], tone, scene) for route, tone in tones.items() if route in drawn}
    links = [Link(*route, _label_width(text, tones[route])) for route, text in texts.items()]

    traffic = ((each.source_room, each.source, each.target_room, each.target) for each in scene.handoffs)
    sizes = {room: _size(scene.label(room), everyone[room], seated[room]) for room in rooms}
    layout = lay_out(place_rooms(traffic, rooms), sizes, links)

    arrows = []
    doors: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for link in links:
        route, path = (link.source, link.target), layout.paths[link]
        handoffs = routes[route]
        states = ", ".join(f"{count:,} {word}" for word, count in Counter(each.word for each in handoffs).items())
        description = f"{scene.label(link.source)} to {scene.label(link.target)}: {states}"
        on_path, guesses = any(each.on_path for each in handoffs), sum(each.guessed for each in handoffs)
        description += f" ({guesses:,} guessed)" if guesses else ""
        drawing = (len(handoffs), tones[route], texts[route], description, path.points, path.label)
        arrows.append(Arrow(link.source, link.target, *drawing, on_path, guesses == len(handoffs)))
        doors[link.source][_door(*path.points[:2])] = doors[link.target][_door(*path.points[:-3:-1])] = None
    # Where arrows share a trunk, the worst is drawn last and so on top.
    arrows.sort(key=lambda arrow: URGENCY[arrow.tone])

    lit = {room for each in scene.handoffs if each.on_path for room in (each.source_room, each.target_room)}
    drawn_rooms = []
    for room in rooms:
        box = layout.boxes[room]
        seats = [_seat(occupant, row, box, scene) for row, occupant in enumerate(seated[room])]
        label, occupancy = scene.label(room), everyone[room]
        short = scene.short(label, round((box.width - 32 - _PROGRESS * bool(occupancy.progress)) / _LETTER))
        walls = _branches(seats), "".join(doors[room])
        drawn_rooms.append(Room(room, label, short, box, occupancy, seats, *walls, room in lit))
    return FloorPlan(
        layout.width, layout.height, drawn_rooms, arrows, len(everyone) - len(rooms), len(routes) - len(arrows)
    )


def _pressure(tone: Tone) -> int:
    return URGENCY[tone] if tone in PROBLEMS else 0


def _arrow_text(handoffs: list[Handoff], tone: Tone, scene: Scene) -> str:
    if tone not in PROBLEMS:
        return f"{len(handoffs):,}"
    affected = [each for each in handoffs if each.open_tone is tone]
    if len(handoffs) > 1:
        return f"{len(affected):,} of {len(handoffs):,}"
    if tone is Tone.UNACKNOWLEDGED:
        return scene.length(scene.age(affected[0].sent, affected[0]))
    return affected[0].word if len(affected[0].word) <= 8 else "asks" if tone is Tone.APPROVAL else "broken"


def _label_width(text: str, tone: Tone) -> int:
    return round(6.4 * len(text)) + (18 if tone is Tone.DONE else 28)


def _size(label: str, occupancy: Occupancy, occupants: list[Occupant]) -> tuple[int, int]:
    """From names alone, so that a room keeps its size while the lines in it change."""
    head = 32 + _LETTER * width_of(label) + _PROGRESS * bool(occupancy.progress)
    seats = (60 + _INDENT * each.depth + max(_LETTER * width_of(each.name) + _AGE, 140) for each in occupants)
    width = min(max(_NARROWEST, head, *seats), _WIDEST)
    return round(width), _HEAD + _SEAT * max(len(occupants), 1) + _FOOT


def _seat(occupant: Occupant, row: int, room: Box, scene: Scene) -> Seat:
    x, y = room.x + 28 + _INDENT * occupant.depth, room.y + _HEAD + _SEAT * row + _SEAT // 2
    text = Box(x + 21, y - 18, room.x + room.width - x - 28, 36)
    letters = round((text.width - _AGE) / _LETTER)
    if width_of(occupant.name) > letters:
        letters -= 3  # Bold letters can be wider than estimated, and the browser would cut off the part that differs.
    return Seat(occupant, x, y, text, scene.short(occupant.name, letters))


def _branches(seats: list[Seat]) -> str:
    by_name = {seat.occupant.name: seat for seat in seats if not seat.occupant.folded}
    pairs = ((by_name.get(seat.occupant.lead or ""), seat) for seat in seats)
    return "".join(
        f"M{lead.x} {lead.y + 14}V{seat.y}H{seat.x - 14}" for lead, seat in pairs if lead and lead.x < seat.x
    )


def _door(at: Point, onward: Point) -> str:
    return f"M{at[0]} {at[1] - 9}v18" if at[1] == onward[1] else f"M{at[0] - 11} {at[1]}h22"


def _towards(start: Point, end: Point, length: float) -> Point:
    share = length / dist(start, end)
    return round(start[0] + (end[0] - start[0]) * share), round(start[1] + (end[1] - start[1]) * share)
