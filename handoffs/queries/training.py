"""Training data from judged handoffs, as JSON Lines with the column names of Hugging Face's TRL.

No column is ever null or changes type, since `datasets` fixes each column's type from the first rows that it reads.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

from handoffs.actions.contracts import all_contracts
from handoffs.actions.escalations import views
from handoffs.models import EscalationRow, PacketRow, RunRow
from handoffs.protocol.json_values import Json, clean, dump, same
from handoffs.protocol.packet_state import PERSON
from handoffs.protocol.packets import Packet
from handoffs.queries.packet_details import PacketDetail, details_of
from handoffs.queries.run_batches import StoredRun, stored_runs
from handoffs.queries.verdicts import is_disputed, verdicts_by_people

Format = Literal["sft", "preference", "labelled"]

_BRIEF = {
    "rationale": "Why",
    "scope": "Scope",
    "constraints": "Constraints",
    "stopConditions": "Stop when",
    "payload": "Payload",
    "inputs": "Inputs",
    "evidence": "Evidence",
    "references": "References",
    "rederive": "Work out for yourself",
    "tools": "Tools",
    "expectedOutput": "Expected output",
    "acceptanceCriteria": "Acceptance criteria",
    "outputSchema": "Output schema",
}
_CHUNK_CHARACTERS = 64_000


class _Briefs:
    """Reads packets with their contract's output schema in them, as a model cannot meet one that it is not shown."""

    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
        self._schemas = {each.ref: each.body.get("outputSchema") for each in all_contracts(project_id)}

    def read(self, packets: Iterable[Packet]) -> Iterator[PacketDetail]:
        for each in details_of(self.project_id, packets):
            refs = each.packet.terms.ruling.contracts if each.packet.terms else []
            schemas = list(filter(None, [each.fields.get("outputSchema"), *map(self._schemas.get, refs)]))
            schema = {"allOf": schemas} if len(schemas) > 1 else next(iter(schemas), None)
            yield replace(each, fields=each.fields | {"outputSchema": schema})


def training_lines(
    project_id: int, kind: Format, run_id: str | None = None, target: str | None = None
) -> Iterator[str]:
    """Oldest run first. Yields many lines at a time, and holds no cursor in between."""
    chunk, briefs = "", _Briefs(project_id)
    for run in stored_runs(project_id, [run_id] if run_id else _runs_with_judgements(project_id)):
        for row in _ROWS[kind](briefs, run, target):
            chunk += dump(row) + "\n"
            if len(chunk) > _CHUNK_CHARACTERS:
                yield chunk
                chunk = ""
    if chunk:
        yield chunk


def _runs_with_judgements(project_id: int) -> list[str]:
    judged = PacketRow.objects.filter(project_id=project_id, verdict__isnull=False)
    approved = EscalationRow.objects.filter(project_id=project_id, status="approved")
    wanted = {run_id for rows in (judged, approved) for run_id in rows.values_list("run_id", flat=True).distinct()}
    runs = RunRow.objects.filter(project_id=project_id).order_by("opened").values_list("run_id", flat=True)
    return [run_id for run_id in runs if run_id in wanted]


def _sft(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Json]:
    sound = (packet for packet in _judged(briefs, run, target) if _is_exemplary(run, packet))
    for each in filter(_is_whole, briefs.read(sound)):
        yield {"messages": _prompt(each) + _completion(each), **_provenance(each.packet)}


def _labelled(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Json]:
    for each in filter(_is_whole, briefs.read(_judged(briefs, run, target))):
        row = {"prompt": _prompt(each), "completion": _completion(each), "label": _passed(each.packet)}
        yield {**row, "broken": each.packet.id in run.lineage.broken, **_provenance(each.packet)}


def _preference(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Json]:
    yield from _retries(briefs, run, target)
    yield from _edits(briefs, run, target)


def _retries(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Json]:
    lineage = run.lineage
    repaired_by: dict[str, Packet] = {}
    for retry in _judged(briefs, run, None):
        attempt = retry.id
        while _is_exemplary(run, retry) and (earlier := lineage.links.retry_of.get(attempt)):
            if earlier in repaired_by:
                break
            repaired_by[earlier], attempt = retry, earlier
    failures = (each for each in _judged(briefs, run, None) if each.id in lineage.broken and each.id in repaired_by)
    pairs = [(each, repaired_by[each.id]) for each in failures if target in (None, repaired_by[each.id].target)]
    read = briefs.read(packet for pair in pairs for packet in pair)
    for bad, good in zip(read, read, strict=True):
        if _is_whole(good) and _is_whole(bad) and (chosen := _completion(good)) != (rejected := _completion(bad)):
            origin = {"pair": "retry", "rejectedPacketId": bad.packet.id, "escalationId": ""}
            yield {
                "prompt": _prompt(good),
                "chosen": chosen,
                "rejected": rejected,
                **_provenance(good.packet),
                **origin,
            }


def _edits(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Json]:
    for escalation in run.escalations:
        packet = run.lineage.packets.get(escalation.packet_id or "")
        receiver = packet.target if packet else escalation.asker
        if escalation.decision != "edit" or escalation.packet_id in run.lineage.tainted_by:
            continue
        if target not in (None, receiver):
            continue
        (view,) = views(briefs.project_id, [escalation])
        if view["proposal"] is None or same(view["proposal"], view["decision"]["proposal"]):
            continue
        fields = next(briefs.read([packet])).fields if packet else {}
        # At the gate the proposal is the payload, so a prompt that held it would give the answer away.
        if escalation.at_gate or (packet and packet.terms and not packet.terms.payload_recorded):
            fields = fields | {"payload": None}
        question = "" if escalation.at_gate else _text(view["question"] or "")
        asked = "\n\n".join(filter(None, (_brief(fields), question)))
        yield {
            "prompt": _turn("user", asked or escalation.question),
            "chosen": _turn("assistant", view["decision"]["proposal"]),
            "rejected": _turn("assistant", view["proposal"]),
            "runId": run.run.id,
            "packetId": escalation.packet_id or "",
            "source": (packet and packet.source) or "",
            "target": receiver or "",
            "verdict": "",
            "judgedBy": "person",
            "judge": escalation.decided_by or "",
            "pair": "edit",
            "rejectedPacketId": escalation.packet_id or "",
            "escalationId": escalation.id,
        }


_ROWS: dict[Format, Callable[[_Briefs, StoredRun, str | None], Iterator[Json]]] = {
    "sft": _sft,
    "preference": _preference,
    "labelled": _labelled,
}


def _judged(briefs: _Briefs, run: StoredRun, target: str | None) -> Iterator[Packet]:
    """Untainted packets with an undisputed verdict, of which both what was asked and what came back are known."""
    by_people = verdicts_by_people(briefs.project_id, run.lineage.packets.values())
    for packet in run.lineage.packets.values():
        judged = packet.terms and not packet.terms.joins and packet.state.result_seq and packet.state.verdict
        doubtful = packet.id in run.lineage.tainted_by or is_disputed(by_people.get(packet.id, []))
        if judged and not doubtful and target in (None, packet.target):
            yield packet


def _is_whole(detail: PacketDetail) -> bool:
    """Whether a trace recorded both what was asked and what came back, be that an error."""
    return detail.has_payload and (detail.has_output or _has_only_an_error(detail.result or {}))


def _has_only_an_error(result: Json) -> bool:
    return "errorMessage" in result and result.keys().isdisjoint(("output", "resultSummary"))


def _passed(packet: Packet) -> bool:
    return packet.state.verdict is not None and packet.state.verdict.verdict == "PASS"


def _is_exemplary(run: StoredRun, packet: Packet) -> bool:
    return _passed(packet) and packet.id not in run.lineage.broken and packet.state.status == "completed"


def _provenance(packet: Packet) -> Json:
    verdict = packet.state.verdict
    assert verdict is not None
    return {
        "runId": packet.run_id,
        "packetId": packet.id,
        "source": packet.source,
        "target": packet.target,
        "verdict": verdict.verdict,
        "judgedBy": "person" if PERSON in packet.verdicts else "verifier",
        "judge": verdict.by,
    }


def _prompt(detail: PacketDetail) -> list[Json]:
    return _turn("user", _brief(detail.fields))


def _completion(detail: PacketDetail) -> list[Json]:
    result = detail.result or {}
    said = (result[key] for key in ("output", "resultSummary", "errorMessage") if result.get(key) is not None)
    return _turn("assistant", next(said, {key: value for key, value in result.items() if key != "usage"}))


def _brief(fields: Json) -> str:
    parts = [f"{title}:\n{_text(fields[key])}" for key, title in _BRIEF.items() if fields.get(key) is not None]
    return "\n\n".join(filter(None, [_text(fields.get("objective", "")), *parts]))


def _turn(role: str, content: Any) -> list[Json]:
    return [{"role": role, "content": _text(content)}]


def _text(value: Any) -> str:
    return clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
