"""The packet view: on a page of its own, and beside a run."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.template.loader import render_to_string
from django.utils.text import slugify
from django.views.decorators.http import require_safe

from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.display.json_preview import Preview, preview
from dashboard.links import link
from dashboard.live.feeds import live_page, live_url
from dashboard.runs.calls import calls_page
from dashboard.runs.relatives import relatives, senders_work
from dashboard.runs.selection import Selection
from handoffs import clock, wakeups
from handoffs.models import EventRow
from handoffs.protocol.json_values import Json, brief, clean, is_plainly_text
from handoffs.protocol.packets import Packet
from handoffs.protocol.payload_shapes import locate
from handoffs.protocol.terms import is_empty
from handoffs.queries.calls import call_view, calls_of, with_content
from handoffs.queries.missing_keys import missing_key
from handoffs.queries.packet_details import details_of
from handoffs.queries.snapshots import Snapshot, snapshot, snapshot_of_packet
from handoffs.store import log
from handoffs.store.records import find_record
from rooms.excerpts import excerpts
from rooms.scene import Scene
from rooms.scene_builder import build_scene

EVENTS_PAGE = 25
_MOST_LISTED, _SHORT = 12, 240

_PARTS = {
    "job": {
        "rationale": "Why",
        "scope": "Scope",
        "constraints": "Constraints",
        "stopConditions": "Stop when",
    },
    "passed": {"payload": "Payload", "inputs": "Inputs", "evidence": "Evidence", "checksum": "Checksum"},
    "rederived": {"rederive": "To work out afresh"},
    "authority": {
        "tools": "May call",
        "delegableTools": "May delegate",
        "owns": "Alone may change",
        "budget": "Budget",
        "idempotencyKey": "Idempotency key",
    },
    "done": {
        "expectedOutput": "Expected output",
        "acceptanceCriteria": "Acceptance criteria",
        "outputSchema": "Output schema",
        "evidenceRequired": "Evidence required",
    },
}
_RESULT = {
    "resultSummary": "Summary",
    "errorCode": "Error code",
    "errorMessage": "Error",
    "output": "Output",
    "evidence": "Evidence",
    "artifacts": "Artifacts",
    "claims": "Claims",
    "resolved": "Disputes settled",
    "discarded": "Children left out",
    "unknowns": "Unknowns",
    "needs": "Needs",
    "violations": "Violations",
    "confidence": "Confidence",
    "usage": "Usage",
}
_DATA = frozenset({"payload", "output", "inputs"})
"""Always shown as JSON, since the text "1" and the number 1 must not look alike."""
_SHOWN_ELSEWHERE = frozenset(
    {
        *("source", "target", "runId", "packetId", "taskId", "parentPacketId", "consumes", "reviews", "objective"),
        *("references", "ackTimeoutMs", "timeoutMs", "finalStatus", "terminalReason"),
    }
)
_OF_TRACES = ("basis", "possibleSources", "joins", "notRecorded")
"""Said in words on a traced packet."""


@dataclass(frozen=True, slots=True)
class Field:
    key: str
    part: str
    label: str
    at_fault: bool
    texts: list[str] | None = None
    preview: Preview | None = None


@project_page()
@require_safe
def packet_page(request: HttpRequest, viewer: Viewer, packet_id: str) -> HttpResponse:
    context = _page_context(viewer, packet_id, request.GET)
    query = {**request.GET.dict(), "packet": packet_id, "run": context["run"].id}
    context |= {"section": "runs", "live_url": live_url(viewer, "packet", query)}
    return render_page(request, viewer, "runs/packet.html", context)


@live_page("packet", lambda viewer, query: [wakeups.run_topic(viewer.project.pk, query.get("run", ""))])
def packet_fragments(viewer: Viewer, query: QueryDict) -> str:
    try:
        context = _page_context(viewer, clean(query.get("packet", "")), query)
    except Http404:
        return render_to_string("runs/gone.html", {"target": "packet-page"})
    return render_to_string("runs/packet_page.html", context | {"oob": True})


@project_page()
@require_safe
def download_value(request: HttpRequest, viewer: Viewer, packet_id: str) -> HttpResponse:
    found = _snapshot(viewer, packet_id, request.GET)
    (detail,) = details_of(found.project_id, [found.packets[packet_id]])
    fields, key = detail.result if request.GET.get("part") == "result" else detail.fields, request.GET.get("key", "")
    if not fields or key not in fields:
        raise Http404
    return _attachment(fields[key], f"{packet_id}-{key}")


@project_page()
@require_safe
def download_call(request: HttpRequest, viewer: Viewer, packet_id: str, call_number: int) -> HttpResponse:
    found = _snapshot(viewer, packet_id, request.GET)
    for content in with_content(
        found.project_id, calls_of(found, found.packets[packet_id])[max(call_number, 1) - 1 : call_number]
    ):
        return _attachment(call_view(content), f"{packet_id}-call-{call_number}")
    raise Http404


@project_page()
@require_safe
def download_event(request: HttpRequest, viewer: Viewer, seq: int) -> HttpResponse:
    for event in log.read(EventRow.objects.filter(project=viewer.project, seq=seq)):
        return _attachment(event.view(), f"event-{seq}")
    raise Http404


@project_page()
@require_safe
def original_record(request: HttpRequest, viewer: Viewer, seq: int) -> HttpResponse:
    """The span or log line that an event was inferred from."""
    for event in log.read(EventRow.objects.filter(project=viewer.project, seq=seq)):
        if record := find_record(viewer.project.pk, str(event.content.get("record"))):
            return _json(record.body)
    raise Http404


def packet_context(
    found: Snapshot, scene: Scene, packet_id: str, after: int = 0, first_call: int = 0
) -> dict[str, Any]:
    """For runs/packet_body.html. Raw events are listed from the first after that seq."""
    packet, findings = found.packets[packet_id], found.lineage.findings[packet_id]
    (detail,) = details_of(found.project_id, [packet])
    sent = {
        locate(detail.fields.get("payload"), each.path) for each in findings if each.path and each.side == "handoff"
    }
    returned = {each.path for each in findings if each.path and each.side == "task"}
    if lacking := missing_key(found.project_id, packet):
        sent.add(f"payload.{lacking}")
    ours = _OF_TRACES if packet.terms and packet.terms.basis else ()
    parts = {name: _fields(detail.fields, labels, "packet", sent) for name, labels in _PARTS.items()}
    parts["other"] = _fields(detail.fields, _unlisted(detail.fields, ours, *_PARTS.values()), "packet", sent)
    result = detail.result or {}
    if ours and result.get("resultSummary") == result.get("output"):
        result = {key: value for key, value in result.items() if key != "resultSummary"}
    parts["result"] = _fields(result, _RESULT | _unlisted(result, ours, _RESULT), "result", returned)

    rows = EventRow.objects.filter(project_id=found.project_id, packet_id=packet_id, seq__gt=after)
    seqs = list(islice(filter(found.includes, rows.order_by("seq").values_list("seq", flat=True)), EVENTS_PAGE + 1))
    events = excerpts(rows.filter(seq__in=seqs).order_by("seq"), EVENTS_PAGE + 1)
    handoffs = {each.id: each for each in scene.handoffs}
    handoff = handoffs[packet_id]
    return {
        "scene": scene,
        "packet": packet,
        "handoff": handoff,
        "objective": brief(detail.fields.get("objective", ""), 2_000),
        "findings": findings[:30],
        "parts": parts,
        "folded": _folded(packet, parts, detail.fields),
        "has_payload": detail.has_payload,
        "has_output": detail.has_output,
        "missing_key": lacking,
        "senders_work": senders_work(found, packet_id) if sent else None,
        "joined": handoffs.get(handoff.joins or ""),
        "calls": calls_page(found, packet, first_call),
        "references": _references(packet, detail.fields),
        "references_left_out": max(len(detail.fields.get("references", ())) - _MOST_LISTED, 0),
        "waited": None if handoff.acknowledged is None else handoff.acknowledged - handoff.sent,
        "worked": None
        if handoff.acknowledged is None or handoff.ended is None
        else handoff.ended - handoff.acknowledged,
        "relatives": [
            (label, [(key, handoffs.get(key)) for key in keys[:_MOST_LISTED]], max(len(keys) - _MOST_LISTED, 0))
            for label, keys in relatives(found, packet_id).items()
            if keys
        ],
        "asked": [each for each in found.escalations.values() if each.packet_id == packet_id][-_MOST_LISTED:],
        "events": [(each, preview(each.content)) for each in events[:EVENTS_PAGE]],
        "more_events_after": events[-2].seq if len(events) > EVENTS_PAGE else None,
        "events_after": after,
        "has_record": any(each.type == "packet.created" and "record" in each.content for each in events),
    }


def _snapshot(viewer: Viewer, packet_id: str, query: QueryDict) -> Snapshot:
    found, at = snapshot_of_packet(viewer.project, packet_id), Selection.read(query).number("at")
    if found and at is not None:
        found = snapshot(viewer.project, found.run.id, at)
    if found is None or packet_id not in found.packets:
        raise Http404
    return found


def _page_context(viewer: Viewer, packet_id: str, query: QueryDict) -> dict[str, Any]:
    found = _snapshot(viewer, packet_id, query)
    after, first_call = (Selection.read(query).number(key) or 0 for key in ("after", "calls"))
    return packet_context(found, build_scene(found, clock.now()), packet_id, after, first_call) | {
        "viewer": viewer,
        "project": viewer.project,
        "snapshot": found,
        "run": found.run,
        "run_link": link("run", viewer.project.name, found.run.id, packet=packet_id, at=found.at),
    }


def _folded(packet: Packet, parts: dict[str, list[Field]], fields: Json) -> dict[str, str]:
    """The parts that have nothing to say, each with any words that stand in for it."""
    terms, state = packet.terms, packet.state
    inferred, joins = bool(terms and terms.inferred), bool(terms and terms.joins)
    has_result = parts["result"] or packet.compensated or (state.verdict and state.verdict.notes)
    folded = {
        "acknowledged": inferred and state.owner and not state.due and f"Taken by {brief(state.owner, 60)}.",
        "result": joins and not has_result and "No result of its own.",
    }
    unstated = {
        "shared": not fields.get("references") and "It refers to no shared documents.",
        "rederived": not parts["rederived"] and "It asks for nothing to be worked out afresh.",
        "done": not (parts["done"] or parts["job"] or (terms and terms.says_done)) and "It names no expected result.",
        "authority": not (parts["authority"] or (terms and terms.timeout_ms)) and "It sets no limits of its own.",
    }
    # A trace has no way to state these, so their absence says nothing about the sender.
    return {
        part: "" if inferred and part in unstated else words
        for part, words in (folded | unstated).items()
        if isinstance(words, str) and words
    }


def _unlisted(values: Json, *listed: Iterable[str]) -> dict[str, str]:
    known = _SHOWN_ELSEWHERE.union(*listed)
    return {key: brief(key, 60) for key in [key for key in values if key not in known][:_MOST_LISTED]}


def _fields(values: Json, labels: dict[str, str], part: str, faults: Collection[str]) -> list[Field]:
    fields = []
    for key, label in labels.items():
        value = values.get(key)
        at_fault = any(fault == key or fault.startswith((f"{key}.", f"{key}[")) for fault in faults)
        texts: list[Any] = value if isinstance(value, list) else [value]
        if key not in values or (is_empty(value) and key not in _DATA and not key.endswith("ools")):
            if at_fault:
                fields.append(Field(clean(key), part, label, at_fault))
        elif key not in _DATA and 0 < len(texts) <= _MOST_LISTED and all(map(_is_short_text, texts)):
            fields.append(Field(clean(key), part, label, at_fault, texts=[*map(clean, texts)]))
        else:
            fields.append(Field(clean(key), part, label, at_fault, preview=preview(value, key, faults)))
    return fields


def _is_short_text(value: object) -> bool:
    return isinstance(value, str) and len(value) <= _SHORT and is_plainly_text(value)


def _references(packet: Packet, fields: Json) -> list[tuple[str, str, str | None]]:
    """Each reference with the version that was sent, and any other that the receiver saw. The stale come first."""
    seen = {uri: version for step in packet.steps for uri, version in step.stale}
    references = sorted(fields.get("references", ()), key=lambda each: clean(each["uri"]) not in seen)
    return [
        (brief(each["uri"]), brief(each.get("version", ""), 80), seen.get(clean(each["uri"])))
        for each in references[:_MOST_LISTED]
    ]


def _json(value: Any) -> HttpResponse:
    # Half a surrogate pair has no UTF-8, and comes out as the JSON escape that it arrived as.
    body = json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
    return HttpResponse(body, content_type="application/json")


def _attachment(value: Any, name: str) -> HttpResponse:
    response = _json(value)
    response["Content-Disposition"] = f'attachment; filename="{slugify(name)[:100] or "value"}.json"'
    return response
