"""Loops: the same payload going round, and a group that its framework had to stop."""

from collections import Counter

from handoffs.formats.otlp.inference.turns import Turn
from handoffs.formats.otlp.span_facts import USER, SpanFacts

_LAPS = 3


def mark_laps(turns: list[Turn]) -> None:
    """A lap begins after the last one ended, so parallel branches with the same payload are none."""
    laps: dict[tuple[str | None, str, str, str], tuple[int, Turn]] = {}
    for turn in turns:
        packet = turn.packets[0]
        if turn.continues or packet.payload is None or packet.source == USER:
            continue
        route = (packet.parent, packet.source, packet.target, packet.payload.digest)
        count, last = laps.get(route, (0, None))
        if last is None or (last.end <= turn.start and not _is_beside(turn, last)):
            laps[route] = count + 1, turn
            if count + 1 >= _LAPS:
                packet.loop = {"laps": count + 1}


def _is_beside(turn: Turn, other: Turn) -> bool:
    if turn.step is not None:
        return turn.step == other.step
    if turn.call and other.call and turn.owner:
        # Calls that one reply of a model asked for may be run one after another.
        between = (each for each in turn.owner.model_calls if other.end <= each.start <= turn.start)
        return next(between, None) is None
    return turn.sources[0].turn is other.sources[0].turn


def mark_stopped_loop(group: SpanFacts, turns: list[Turn]) -> bool:
    """The framework stopped a group that ran too long. False if its turns show no loop."""
    last = turns[-1]
    runs = Counter(turn.name for turn in turns)
    looped = [turn for turn in turns if runs[turn.name] > 1 and not turn.continues]
    if not looped:
        return False
    last = last if last in looped else looped[-1]
    previous = max(index for index, turn in enumerate(turns) if turn.name == last.name and turn is not last)
    members = list(dict.fromkeys(turn.name for turn in turns[previous + 1 :] if runs[turn.name] > 1))
    last.packets[0].loop = {"laps": runs[last.name], "members": members[:20], "stopped": group.error}
    return True
