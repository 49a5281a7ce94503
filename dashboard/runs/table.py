"""The table under the timeline: which hundred handoffs it shows, and the links that move through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from urllib.parse import quote

from django.utils.html import conditional_escape
from django.utils.safestring import SafeString

from dashboard.runs.selection import Selection
from handoffs.protocol.json_values import brief
from rooms.scene import PROBLEMS, Handoff, Scene, Tone
from rooms.templatetags.pictures import anchor, counting_in, with_code

PAGE = 100
_NAME_LETTERS = 21

_UNANSWERED = {"awaiting": "state is-waiting", "unacknowledged": "state is-unacknowledged"}
_VERDICTS = {"PASS": "state is-done", "WARN": "state is-warning"}
_GUESS = '<span class="tag" title="The trace does not show who handed over">guess</span>'
# Not a template: a hundred of these are rendered after every change, which took a third of the page's time.
_ROW = (
    '<tr id="row-{key}" class="{classes}" data-packet="{id}" data-delivery="{delivery}"><td class="muted">{sent}</td>'
    '<th scope="row"><a id="open-{key}" href="{link}"{whole}>{route}{guess}</a></th>'
    '<td title="{objective}">{objective}</td>'
    '{cells}<td class="why {why_classes}" title="{why}">{why_briefly}</td></tr>'
)


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    classes: str = "muted"

    def html(self, more: str = "") -> str:
        return f'<td class="{self.classes}">{escape(self.text)}{more}</td>'


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[str]
    """As HTML."""
    start: int
    total: int
    following: bool
    """Whether it keeps to the newest handoffs."""
    earlier: str | None
    later: str | None
    next_problem: str | None
    previous_problem: str | None

    @property
    def html(self) -> SafeString:
        return SafeString("".join(self.rows))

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
    link = selection.link(packet="")
    return Table(
        rows=[_row(each, scene, link, each.id == packet) for each in handoffs[start : start + PAGE]],
        start=start,
        total=total,
        following=following,
        earlier=selection.link("packet", start=max(start - PAGE, 0)) if start else None,
        later=selection.link("packet", start=start + PAGE) if start + PAGE < total else None,
        next_problem=selection.link(packet=handoffs[onward[0]].id) if problems else None,
        previous_problem=selection.link(packet=handoffs[back[-1]].id) if problems else None,
    )


def _row(handoff: Handoff, scene: Scene, link: str, chosen: bool) -> str:
    counting = scene.live and handoff.delivery in _UNANSWERED and handoff.ended is None
    arrival, work = _arrival(handoff, scene, counting), _work(handoff)
    verdict = Cell(handoff.verdict, _VERDICTS.get(handoff.verdict, "state is-failed")) if handoff.verdict else Cell("–")
    why = "Recovered. " * (handoff.open_tone is not handoff.tone) + (handoff.note or handoff.summary)
    ends = handoff.source, handoff.target
    route, whole = _route(handoff, *(scene.short(end, _NAME_LETTERS) for end in ends)), _route(handoff, *ends)
    texts = {
        "id": handoff.id,
        "key": anchor(handoff.id),
        "classes": f"is-{handoff.tone}{' chosen' * chosen}",
        "delivery": handoff.delivery,
        "sent": scene.place(handoff.sent),
        "link": link + quote(handoff.id, safe=""),
        "route": route,
        "objective": handoff.objective or "–",
        "why": why,
        "why_classes": "" if handoff.open_tone in PROBLEMS else "muted",
    }
    age = f" {counting_in(scene.age(handoff.sent, handoff), scene)}" if counting else ""
    markup = {
        "cells": arrival.html(age) + work.html() + verdict.html(),
        "why_briefly": conditional_escape(with_code(brief(why, 130))),
        "guess": _GUESS * handoff.guessed,
        "whole": "" if route == whole else f' title="{escape(whole)}" data-whole="{escape(whole)}"',
    }
    return _ROW.format(**markup, **{name: escape(text) for name, text in texts.items()})


def _route(handoff: Handoff, source: str, target: str) -> str:
    # The isolates keep a right-to-left name from turning the arrow round.
    return f"\u2068{source}\u2069 {'⇢' if handoff.guessed else '→'} \u2068{target}\u2069"


def _arrival(handoff: Handoff, scene: Scene, counting: bool) -> Cell:
    if handoff.acknowledged is not None:
        return Cell(
            "taken" if scene.steps else f"in {scene.length(handoff.acknowledged - handoff.sent)}", "state is-done"
        )
    if handoff.delivery in _UNANSWERED:
        waited = "" if counting else f" {scene.length(scene.age(handoff.sent, handoff))}"
        return Cell(handoff.delivery + waited, _UNANSWERED[handoff.delivery])
    return Cell(handoff.delivery, "muted" if handoff.delivery == "withdrawn" else "state")


def _work(handoff: Handoff) -> Cell:
    """Its status, unless there is more to say that neither its delivery nor its verdict says."""
    status = handoff.status.replace("_", " ")
    if handoff.joins and handoff.tone not in PROBLEMS:
        return Cell("joined")
    if handoff.tone in (Tone.DONE, Tone.WAITING) or handoff.word in (handoff.delivery, "bad result"):
        return Cell(status)
    return Cell(status if handoff.tone is Tone.WORKING else handoff.word, "state")
