"""The table under the timeline: which hundred handoffs it shows, and the links that move through it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.pages.runs.selection import Selection
from handoffs.protocol.moments import SECOND
from rooms.scene import PROBLEMS, Handoff, Scene

PAGE = 100


@dataclass(frozen=True, slots=True)
class Row:
    handoff: Handoff
    wait: float
    """How long it waited, or has waited, to be acknowledged."""
    waiting_since: int | None
    """A moment on Transom's clock, while that wait is still growing."""


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[Row]
    start: int
    total: int
    following: bool
    """Whether it keeps to the newest handoffs."""
    earlier: str | None
    later: str | None
    next_problem: str | None
    previous_problem: str | None

    @property
    def end(self) -> int:
        return self.start + len(self.rows)

    @property
    def rows_later(self) -> int:
        return self.total - self.end


def table(scene: Scene, handoffs: Sequence[Handoff], selection: Selection) -> Table:
    total, start = len(handoffs), selection.number("start")
    following = start is None and (scene.live or "follow" in selection.values)
    if following or (start or 0) >= total:
        start = max(total - PAGE, 0)
    start = start or 0
    packet = selection.values.get("packet")
    chosen = next((number for number, each in enumerate(handoffs) if each.id == packet), None)
    if chosen is not None and not start <= chosen < start + PAGE:
        start, following = chosen // PAGE * PAGE, False

    problems = [number for number, each in enumerate(handoffs) if each.tone in PROBLEMS]
    onward = [number for number in problems if chosen is None or number > chosen] or problems
    back = [number for number in problems if chosen is None or number < chosen] or problems
    return Table(
        rows=[_row(each, scene) for each in handoffs[start : start + PAGE]],
        start=start,
        total=total,
        following=following,
        earlier=selection.link("packet", start=max(start - PAGE, 0)) if start else None,
        later=selection.link("packet", start=start + PAGE) if start + PAGE < total else None,
        next_problem=selection.link(packet=handoffs[onward[0]].id) if problems else None,
        previous_problem=selection.link(packet=handoffs[back[-1]].id) if problems else None,
    )


def _row(handoff: Handoff, scene: Scene) -> Row:
    until = next((at for at in (handoff.acknowledged, handoff.ended) if at is not None), None)
    if until is None and scene.live:
        return Row(handoff, scene.now - handoff.sent, scene.origin + scene.lag + int(handoff.sent * SECOND))
    return Row(handoff, (scene.now if until is None else until) - handoff.sent, None)
