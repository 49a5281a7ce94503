"""The run page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.inbox import run_cards
from dashboard.live.feeds import live_page, live_url
from dashboard.runs.selection import FILTERS, STATES, Selection
from dashboard.runs.status import statuses
from dashboard.runs.table import table
from dashboard.runs.views.packet import packet_context
from handoffs import clock, wakeups
from handoffs.models import Role
from handoffs.problems.summaries import summarize
from handoffs.protocol.json_values import clean
from handoffs.queries.missing_keys import missing_key
from handoffs.queries.snapshots import Snapshot, current_packet_id, snapshot
from handoffs.queries.verdicts import is_disputed, verdicts_by_people
from rooms.conversations import PAGE as CONVERSATION_PAGE
from rooms.conversations import conversation
from rooms.first_break import describe_break
from rooms.floor_plan import floor_plan
from rooms.runbooks import runbooks_for
from rooms.scene import PROBLEMS, Scene, Tone
from rooms.scene_builder import build_scene
from rooms.timeline import Timeline, timeline, within

_MOST_CHOICES = 100


@dataclass(frozen=True, slots=True)
class Chip:
    tone: str
    text: str
    link: str
    current: bool = False


@project_page()
@require_safe
def run_page(request: HttpRequest, viewer: Viewer, run_id: str) -> HttpResponse:
    context = _context(viewer, run_id, request.GET)
    if context["at"] is None:
        context["live_url"] = _live_url(viewer, run_id, request.GET.copy(), context)
    return render_page(request, viewer, "runs/run.html", context | {"section": "runs"})


def _live_url(viewer: Viewer, run_id: str, query: QueryDict, context: dict[str, Any]) -> str:
    """What the page chose by default is fixed for its socket, so that it does not change under the reader."""
    query["run"], query["settled"] = run_id, str(run_cards.last_settled(context["snapshot"]))
    if context["chosen_room"]:
        query["room"] = context["chosen_room"]
    if context["table"].following:
        query["follow"] = "1"
    return live_url(viewer, "run" if context["scene"].live else "run-at-rest", query)


def _topics(viewer: Viewer, query: QueryDict) -> list[str]:
    return [wakeups.run_topic(viewer.project.pk, query.get("run", ""))]


@live_page("run-at-rest", _topics, personal=Role.APPROVER)
@live_page("run", _topics, period=2, personal=Role.APPROVER)
def run_fragments(viewer: Viewer, query: QueryDict) -> str:
    try:
        context = _context(viewer, clean(query.get("run", "")), query)
    except Http404:
        return render_to_string("runs/gone.html", {"target": "run"})
    return render_to_string("runs/run_body.html", context | {"oob": True})


def _context(viewer: Viewer, run_id: str, query: QueryDict) -> dict[str, Any]:
    selection = Selection.read(query)
    at = selection.number("at")
    found = snapshot(viewer.project, run_id, at)
    if found is None:
        raise Http404
    values, window = selection.values, selection.window
    path_from = values["path_from"] if values.get("path_from") in found.lineage.broken else None
    scene = build_scene(found, clock.now() if at is None else None, path_from)
    rooms = scene.rooms()
    room = values["room"] if values.get("room") in rooms else _most_telling_room(scene, rooms)
    passed = selection.handoffs(scene, found)
    picture = timeline(scene, passed, window, selection.opened)
    listed = [each for each in passed if within(each, window)] if window else passed
    if "path" in values:
        listed = [each for each in listed if each.on_path]
    waiting = [each for each in found.escalations.values() if each.state == "open"]
    first = found.lineage.first_break
    broken = [found.run.id] if first and found.run.finished and summarize(found.lineage).broken_by else []

    context = {
        "viewer": viewer,
        "project": viewer.project,
        "snapshot": found,
        "at": at,
        "run": found.run,
        "scene": scene,
        "chosen": values,
        "chosen_room": room,
        "chosen_route": (values.get("source"), values.get("target")),
        "route_labels": [scene.label(values[end]) for end in ("source", "target") if end in values],
        "chips": list(_chips(found, scene, selection)),
        "status": statuses(found.project_id, [found.run], broken, clock.now())[run_id] if found.at is None else None,
        "lighting_path": "path" in values and bool(path_from or first),
        "first_break": describe_break(found),
        "break_missing_key": missing_key(found.project_id, first.packet) if first else None,
        "plan": floor_plan(scene, room),
        "timeline": picture,
        "table": table(scene, listed, selection),
        "waiting": waiting[: run_cards.MOST_OPEN],
        # A card's buttons act on the present, so a replay has none.
        "cards": run_cards.cards(viewer, found, query.get("settled", "")) if at is None else [],
        "waiting_count": len(waiting),
        "links": _links(selection) | _zoom_links(selection, picture, scene),
        "choices": _choices(scene, rooms, selection),
        "kept": selection.pairs("state", "finding", "in", "agent", "start", "packet"),
        "narrowed": selection.filtered or window is not None or "path" in values,
    }
    if room is not None:
        context |= _room_context(found, scene, room, selection)
    if "packet" in values and values["packet"] not in found.packets:
        values["packet"] = current_packet_id(viewer.project, values["packet"])
    if values.get("packet") in found.packets:
        context |= packet_context(found, scene, values["packet"]) | {"chosen_packet": values["packet"]}
    return context


def _most_telling_room(scene: Scene, rooms: list[str]) -> str | None:
    broken = (each.target_room for each in scene.handoffs if each.id == scene.first_break)
    return next(broken, scene.handoffs[0].target_room if scene.handoffs else rooms[0] if rooms else None)


def _chips(snapshot: Snapshot, scene: Scene, selection: Selection) -> Iterator[Chip]:
    problems = [each for each in scene.handoffs if each.tone in PROBLEMS or each.codes]
    for state in ("rejected", "failed", "unacknowledged", "handled", "warned"):
        label, test = STATES[state]
        if found := list(filter(test, problems)):
            worst = Tone.DONE if all(each.handled for each in found) else found[0].tone
            tone = "warning" if state == "warned" else worst
            current = selection.values.get("state") == state
            link = selection.link("state", "start") if current else selection.link(*FILTERS, "start", state=state)
            yield Chip(tone, f"{len(found):,} {label.lower()}", link, current)
    by_people = verdicts_by_people(snapshot.project_id, snapshot.packets.values())
    if disputed := [key for key, verdicts in by_people.items() if is_disputed(verdicts)]:
        yield Chip("warning", f"{len(disputed):,} disputed by people", selection.link(packet=disputed[0]), False)


def _links(selection: Selection) -> dict[str, str]:
    """Those that end in `=` are completed by the template."""
    link = selection.link
    return {
        "room": link("before", "members", "packet", room=""),
        "route": link(*FILTERS, "start", "path", "packet", source=""),
        "packet": link(packet=""),
        "open": link() + "&open=",
        "close": link() + "&close=",
        "no_packet": link("packet"),
        "path": link(*FILTERS, "start", "from", "to", "path_from", path=1),
        "no_path": link("path", "path_from", "start"),
        "no_tie": link("tie", "tied_to", "start"),
        "no_route": link("source", "target", "start"),
        "problems": link(*FILTERS, "start", "path", state="problems"),
        "everything": link(*FILTERS, "start", "path", "from", "to"),
        "newest": link("start", "packet", follow=1),
        "conversation": link("tab", "before"),
        "runbook": link("before", tab="runbook"),
    }


def _zoom_links(selection: Selection, picture: Timeline, scene: Scene) -> dict[str, str]:
    def to(start: float, end: float) -> str:
        if start <= 0 and end >= scene.now:
            return selection.link("from", "to", "start")
        return selection.link("start", **{"from": f"{max(start, 0):.4f}", "to": f"{min(end, scene.now):.4f}"})

    scale = picture.axis.scale
    start, end = scale.times[0], scale.times[-1]
    half = (end - start) / 2
    links = {"zoom_in": to(scale.time(25), scale.time(75))} if half > 0.002 else {}
    if selection.window:
        back, on = min(half, start), min(half, scene.now - end)
        links |= {"zoom_out": to(start - half, end + half), "whole": to(0, scene.now)}
        links |= {"pan_back": to(start - back, end - back)} if back > 0 else {}
        links |= {"pan_on": to(start + on, end + on)} if on > 0.001 else {}
    return links


def _choices(scene: Scene, rooms: list[str], selection: Selection) -> list[tuple[str, str, str, list[tuple[str, str]]]]:
    """For each filter: its key, its label, the value chosen, and the options as (value, text)."""
    codes = Counter(code for each in scene.handoffs for code in each.codes)
    troubled = [each.target for each in scene.handoffs if each.tone in PROBLEMS]
    agents = list(dict.fromkeys([*troubled, *scene.agents]))[:_MOST_CHOICES]
    filters = {
        "state": ("State", {state: label for state, (label, _) in STATES.items()}),
        "finding": ("Finding", {code: code.replace("_", " ").capitalize() for code in sorted(codes)}),
        "in": ("Room", {room: scene.label(room) for room in rooms[:_MOST_CHOICES]}),
        "agent": ("Agent", {agent: agent for agent in sorted(agents)}),
    }
    choices = []
    for key, (label, options) in filters.items():
        if value := selection.values.get(key, ""):
            options.setdefault(value, value)
        choices.append((key, label, value, list(options.items())))
    return choices


def _room_context(found: Snapshot, scene: Scene, room: str, selection: Selection) -> dict[str, Any]:
    context: dict[str, Any] = {"room_label": scene.label(room)}
    if selection.values.get("tab") == "runbook":
        members = [agent for agent in scene.agents.values() if agent.room == room]
        shown = members[: selection.number("members") or _MOST_CHOICES]
        runbooks = runbooks_for(found.project_id, room, [agent.name for agent in shown])
        return context | {
            "members": shown,
            "members_left_out": len(members) - len(shown),
            "more_members": selection.link(members=len(members)),
            "runbooks": runbooks,
        }
    talk = conversation(found, scene, room, selection.number("before"))
    return context | {
        "conversation": talk,
        "earlier_talk": selection.link(before=talk.earlier),
        "later_talk": selection.link(before=talk.end + CONVERSATION_PAGE)
        if talk.later > CONVERSATION_PAGE
        else selection.link("before"),
    }
