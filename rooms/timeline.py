"""The timeline of a run. Each x is a percentage of the width and each y is in pixels, so text never stretches."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from rooms.durations import roughly
from rooms.geometry.time_scale import TimeScale, fit_scale
from rooms.scene import PROBLEMS, URGENCY, Handoff, Scene, Tone, worst

MOST_BARS, MOST_LANES, BUCKETS = 200, 32, 120
BAR_HEIGHT = 12

_AXIS, _ROW, _PADDING, _MOST_ROWS = 24, 16, 5, 12
_THINNEST, _NAME_LETTERS = 0.35, 19
_LETTER = 0.8  # About how much of the width a letter of a bar's label takes.
_LONG_WORK = 3600.0

Window = tuple[float, float]
LaneKey = tuple[str | None, str | None]


@dataclass(slots=True)
class Lane:
    room: str | None
    """None on the lane that gathers those which did not fit."""
    agent: str | None
    label: str
    short_label: str
    can_open: bool = False
    heads_room: bool = False
    """Whether this is only the title above an opened room's agents."""
    y: int = 0
    height: int = 0
    rows: int = 1


@dataclass(slots=True)
class Bar:
    handoff: Handoff
    x: float
    taken: float
    """Where the stripes end and the work begins."""
    end: float
    deadlines: list[float]
    label: str
    y: int = 0
    from_y: int | None = None
    """Where its arrow starts. None when it was sent before the window, or within its own row."""

    @property
    def waiting(self) -> float:
        return round(self.taken - self.x, 2)

    @property
    def working(self) -> float:
        return round(self.end - self.taken, 2)

    @property
    def to_y(self) -> int:
        return self.y - 5 if self.from_y is not None and self.from_y < self.y else self.y + BAR_HEIGHT + 5

    @property
    def label_inside(self) -> bool:
        # With room to spare, as the report's timeline is narrower than the run page's and its letters are not.
        return self.working > 1.25 * (3 + _LETTER * len(self.label))


@dataclass(frozen=True, slots=True)
class Mark:
    x: float
    text: str
    width: float = 0
    tone: Tone = Tone.DONE
    packet: str = ""

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 2)


@dataclass(frozen=True, slots=True)
class Axis:
    scale: TimeScale
    ticks: list[Mark]
    gaps: list[Mark]

    @property
    def knots(self) -> str:
        """What a script needs to turn a dragged range back into seconds."""
        return " ".join(f"{x:.3f},{time:.4f}" for x, time in zip(self.scale.xs, self.scale.times, strict=True))


@dataclass(frozen=True, slots=True)
class Overview:
    """The whole run in buckets, with its problems on a track of their own."""

    axis: Axis
    columns: str
    """SVG path data in a box 100 wide and 1 high."""
    problems: list[Mark]
    window: Mark | None


@dataclass(frozen=True, slots=True)
class Timeline:
    axis: Axis
    height: int
    lanes: list[Lane]
    bars: list[Bar]
    now: float | None
    overview: Overview | None
    left_out: int
    """How many handoffs in the window have no bar, because there are too many."""


def within(handoff: Handoff, window: Window) -> bool:
    return handoff.sent <= window[1] and (handoff.ended is None or handoff.ended >= window[0])


def timeline(
    scene: Scene, shown: Sequence[Handoff] | None = None, window: Window | None = None, opened: Collection[str] = ()
) -> Timeline:
    """Draw `shown` (by default everything) within `window`, with a lane for each agent of the `opened` rooms."""
    shown = scene.handoffs if shown is None else shown
    busy = [(0, scene.now)] if scene.steps else list(_busy(scene))
    whole = _axis(fit_scale(0, scene.now, busy), scene)
    axis = _axis(fit_scale(*window, busy), scene) if window else whole
    visible = [each for each in shown if within(each, window)] if window else shown
    drawn = visible
    if len(visible) > MOST_BARS:
        problems = (each for each in visible if each.tone in PROBLEMS)
        pressing = sorted(problems, key=lambda each: _pressing_first(each, scene))
        drawn = sorted(pressing[: MOST_BARS // 4], key=lambda each: each.sent)

    lanes, lane_of = _lanes(scene, drawn, opened)
    bars = [_bar(each, axis.scale, scene) for each in drawn]
    rows: dict[str, int] = {}
    for lane in lanes:
        rows |= _fill(lane, [bar for bar in bars if lane_of[bar.handoff.target] is lane], scene)
    bars = [bar for bar in bars if bar.handoff.id in rows]
    y = _AXIS
    for lane in lanes:
        lane.y, lane.height = y, _ROW * lane.rows + 2 * _PADDING
        y += lane.height

    working_at: dict[str, int] = {}
    for bar in bars:
        handoff = bar.handoff
        bar.y = lane_of[handoff.target].y + _PADDING + 2 + _ROW * rows[handoff.id]
        from_y = working_at.get(handoff.source, lane_of[handoff.source].y + _PADDING + 2)
        if from_y != bar.y and handoff.sent >= axis.scale.times[0]:
            bar.from_y = from_y + BAR_HEIGHT // 2
        if not handoff.joins:
            working_at[handoff.target] = bar.y
    # Later bars are drawn on top, so labels that matter most stay clear of other handoffs' arrows.
    bars.sort(key=lambda bar: (bar.handoff.id == scene.first_break, URGENCY[bar.handoff.tone]))

    now = round(axis.scale.x(scene.now), 2) if scene.live and (not window or window[1] >= scene.now) else None
    overview = _overview(shown, whole, window) if window or len(shown) > MOST_BARS else None
    return Timeline(axis, y + 4, lanes, bars, now, overview, len(visible) - len(bars))


def _busy(scene: Scene) -> Iterator[Window]:
    """When something was happening. Waiting, for children or for a person, is not."""
    parents = {each.parent for each in scene.handoffs}
    for each in scene.handoffs:
        yield each.sent, each.sent
        if (taken := each.acknowledged) is not None:
            end = scene.now if each.ended is None else each.ended
            if each.id not in parents and each.tone is not Tone.APPROVAL and end - taken < _LONG_WORK:
                yield taken, end
                continue
            yield taken, taken
        if each.ended is not None:
            yield each.ended, each.ended


def _axis(scale: TimeScale, scene: Scene) -> Axis:
    step, times = scale.ticks(1 if scene.steps else 0)
    decimals = 0 if step >= 1 else 1 if step >= 0.1 else 2 if step >= 0.01 else 3
    gaps = [Mark(round(gap.x, 2), roughly(gap.seconds), round(gap.width, 2)) for gap in scale.gaps]
    ticks = [Mark(round(scale.x(time), 2), scene.place(time, decimals)) for time in times]
    return Axis(scale, [tick for tick in ticks if not any(-2 < tick.x - gap.x < gap.width + 2 for gap in gaps)], gaps)


def _lanes(scene: Scene, drawn: Sequence[Handoff], opened: Collection[str]) -> tuple[list[Lane], dict[str, Lane]]:
    rooms = scene.rooms()
    members: defaultdict[str, set[str]] = defaultdict(set)
    for agent in scene.agents.values():
        members[agent.room].add(agent.name)

    keys: dict[str, LaneKey] = {}
    pressure: dict[LaneKey, int] = {}
    for each in drawn:
        for room, name in ((each.source_room, each.source), (each.target_room, each.target)):
            key = keys[name] = room, name if len(rooms) == 1 or (room in opened and len(members[room]) > 1) else None
            pressure[key] = max(pressure.get(key, 0), URGENCY[each.tone] if each.tone in PROBLEMS else 0)
    kept = set(sorted(pressure, key=lambda key: -pressure[key])[:MOST_LANES])
    order: dict[str | None, int] = {room: number for number, room in enumerate(rooms)}

    lanes: dict[LaneKey, Lane] = {}
    for place, who in sorted((key for key in pressure if key in kept), key=lambda key: order[key[0]]):
        assert place is not None
        if len(rooms) > 1 and (place, None) not in lanes:
            can_open = len(members[place]) > 1
            lanes[place, None] = _lane(scene, place, None, scene.label(place), can_open, who is not None)
        if who is not None:
            lanes[place, who] = _lane(scene, place, who, who)
    if len(pressure) > len(kept):
        lanes[None, None] = _lane(scene, None, None, f"{len(pressure) - len(kept):,} more")
    return list(lanes.values()), {name: lanes[key if key in kept else (None, None)] for name, key in keys.items()}


def _lane(scene: Scene, room: str | None, agent: str | None, label: str, *folding: bool) -> Lane:
    return Lane(room, agent, label, scene.short(label, _NAME_LETTERS), *folding)


def _bar(handoff: Handoff, scale: TimeScale, scene: Scene) -> Bar:
    until = scene.now if handoff.ended is None else handoff.ended
    x = min(scale.x(handoff.sent), 100 - _THINNEST)
    end = max(scale.x(until), x + _THINNEST)
    taken = end if handoff.acknowledged is None else min(max(scale.x(handoff.acknowledged), x), end - _THINNEST)
    deadlines = [
        round(scale.x(at), 2) for at in handoff.deadlines if scale.times[0] <= at <= min(until, scale.times[-1])
    ]
    label = "first break" if handoff.id == scene.first_break else handoff.word if handoff.tone in PROBLEMS else ""
    if label == "unacknowledged":
        label = f"silent {scene.length(scene.age(handoff.sent, handoff))}"
    if not label and handoff.due is not None and scene.live:
        label = f"due in {roughly(handoff.due - scene.present)}"
    return Bar(handoff, round(x, 2), round(max(taken, x), 2), round(end, 2), deadlines, label)


def _fill(lane: Lane, bars: list[Bar], scene: Scene) -> dict[str, int]:
    """Each handoff's row. No bar covers another: when they do not all fit, the quietest are left out."""
    rows = _take_rows(bars)
    if len(rows) < len(bars):
        rows = _take_rows(sorted(bars, key=lambda bar: _pressing_first(bar.handoff, scene)))
    lane.rows = max(rows.values(), default=0) + 1
    return rows


def _take_rows(bars: list[Bar]) -> dict[str, int]:
    taken: list[list[Window]] = [[] for _ in range(_MOST_ROWS)]
    rows = {}
    for bar in bars:
        end = bar.end + (3 + _LETTER * len(bar.label) if bar.label and not bar.label_inside else 0)
        for number, row in enumerate(taken):
            if all(until <= bar.x or end <= start for start, until in row):
                row.append((bar.x, end))
                rows[bar.handoff.id] = number
                break
    return rows


def _pressing_first(handoff: Handoff, scene: Scene) -> tuple[bool, int]:
    return handoff.id != scene.first_break, -URGENCY[handoff.open_tone]


def _overview(handoffs: Sequence[Handoff], axis: Axis, window: Window | None) -> Overview:
    width = 100 / BUCKETS
    counts = [0] * BUCKETS
    troubled: defaultdict[int, list[Handoff]] = defaultdict(list)
    for each in handoffs:
        bucket = min(int(axis.scale.x(each.sent) / width), BUCKETS - 1)
        counts[bucket] += 1
        if each.open_tone in PROBLEMS:
            # Two buckets to a mark, which is about as wide as its shape.
            troubled[bucket // 2].append(each)
    most = max(counts)
    columns = "".join(
        f"M{bucket * width:.2f} 1v-{max(count / most, 0.06):.2f}h{width * 0.8:.2f}V1z"
        for bucket, count in enumerate(counts)
        if count
    )
    problems = []
    for pair, found in sorted(troubled.items()):
        tone = worst(each.tone for each in found)
        first = next(each for each in found if each.tone is tone)
        text = f"{first.source} to {first.target}: {first.word}"
        text += f", and {len(found) - 1:,} more" if len(found) > 1 else ""
        problems.append(Mark(round((2 * pair + 1) * width, 2), text, tone=tone, packet=first.id))
    frame = None
    if window:
        left, right = axis.scale.x(window[0]), axis.scale.x(window[1])
        frame = Mark(round(left, 2), "", round(max(right - left, _THINNEST), 2))
    return Overview(axis, columns, problems, frame)
