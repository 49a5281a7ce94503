"""Files as people really have them."""

import gzip
import json
import random
from dataclasses import replace

import pytest

from handoffs.ingest.exports import export_lines
from handoffs.queries.snapshots import snapshot
from tests.formats.otlp.memory import bodies
from tests.formats.otlp.test_decoding import as_json
from tests.formats.recorded import DATA, JSON_FILES, MAILMAN, items_of
from tests.support.agents import Agents

PACKETS = items_of(MAILMAN / "packets-complete.jsonl")


def lines(items, **options):
    return "\n".join(json.dumps(each, **options) for each in items)


SAVED_AS = {
    "byte-order mark": lambda items: ("\ufeff" + lines(items)).encode(),
    "windows": lambda items: lines(items).replace("\n", "\r\n").encode(),
    "powershell": lambda items: lines(items).encode("utf-16"),
    "blank lines": lambda items: ("\n\n" + lines(items).replace("\n", "\n \n\n")).encode(),
    "indented": lambda items: lines(items, indent=2).encode(),
    "array": lambda items: json.dumps(items).encode(),
    "indented array": lambda items: json.dumps(items, indent="\t", sort_keys=True).encode(),
    "gzip": lambda items: gzip.compress(lines(items).encode()),
}


@pytest.mark.parametrize("path", JSON_FILES, ids=lambda path: path.name)
def test_how_a_file_was_saved_changes_nothing(files, path):
    items, first = items_of(path), files.upload(path.name, path.read_bytes())
    version = files.run(first["runIds"][0])

    for way, save in SAVED_AS.items():
        name = f"{path.name}.gz" if way == "gzip" else f"{path.stem}.txt"
        assert files.upload(name, save(items)) == first | {"accepted": 0, "duplicates": len(items)}, way
    assert files.run(first["runIds"][0]) == version


def test_bad_lines_are_listed_and_cost_no_other(files):
    good = lines(PACKETS[:4]).encode().split(b"\n")
    bad = [
        b"ed off}",
        b"",
        good[0],
        good[1][:50],
        b"[INFO] started",
        b'{"a": ',
        good[1],
        b'{"a": "caf\xe9"}',
        good[2],
        b"{}",
        good[3][:-9],
    ]
    receipt = files.upload("log.jsonl", b"\r\n".join(bad))

    assert receipt["accepted"] == 3
    assert [(each["line"], each["index"]) for each in receipt["refused"]] == [
        (1, 0),
        (4, 2),
        (5, 3),
        (6, 4),
        (8, 6),
        (10, 8),
        (11, 9),
    ]
    assert "UTF-8" in receipt["refused"][4]["message"] and "cut off" in receipt["refused"][-1]["message"]


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"note": [1], "events": items, "count": 6}])
def test_a_broken_item_of_an_indented_array_costs_no_other(files, wrap):
    text = json.dumps(wrap(PACKETS[:6]), indent=2).replace('"confidence": 0.55', '"confidence": oops')
    receipt = files.upload("log.json", text.encode())

    starts = text[: text.index(f'"packetId": "{PACKETS[1]["packetId"]}"')].count("\n")
    assert (receipt["accepted"], [each["line"] for each in receipt["refused"]]) == (5, [starts])


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_that_is_cut_off_gives_what_it_has(files, indent):
    receipt = files.upload("log.json", json.dumps({"events": PACKETS}, indent=indent)[:-60].encode())
    assert (receipt["accepted"], len(receipt["refused"])) == (len(PACKETS) - 1, 1)


def test_a_gzip_that_is_cut_off_gives_what_it_has(files):
    receipt = files.upload("log.gz", gzip.compress(lines(PACKETS).encode())[:-100])
    assert receipt["accepted"] > 20
    assert "gzip" in receipt["refused"][-1]["message"]


def test_items_larger_than_the_readers_buffer(files):
    said = [
        {"event": "message.posted", "actor": "a", "details": {"text": "é\\" * size}} for size in (400_000, 5, 900_000)
    ]
    run = files.run_of("long.json", json.dumps(said, ensure_ascii=False).encode())
    assert [len(text) for _, text in files.said(run)] == [800_000, 10, 1_800_000]


def test_an_item_over_a_limit_costs_no_other(files, settings):
    settings.TRANSOM_LIMITS = replace(settings.TRANSOM_LIMITS, item_bytes=3000)
    deep = b'{"a":' * 5000
    content = lines([PACKETS[0], PACKETS[1] | {"payload": "x" * 9000}, PACKETS[2]]).encode() + b"\n" + deep
    receipt = files.upload("log.jsonl", content + b"\n" + lines(PACKETS[3:4]).encode())

    assert receipt["accepted"] == 3
    assert [(each["line"], each["code"]) for each in receipt["refused"]] == [
        (2, "limit_exceeded"),
        (4, "limit_exceeded"),
    ]


def test_a_gzip_that_unpacks_past_the_limit_stores_nothing(files, settings):
    settings.TRANSOM_LIMITS = replace(settings.TRANSOM_LIMITS, import_bytes=5000)
    reply = files.post("log.gz", gzip.compress(lines(PACKETS).encode()))

    assert (reply.status_code, files.run_ids()) == (413, [])
    assert "TRANSOM_MAX_IMPORT_BYTES" in reply.json()["message"]


@pytest.mark.parametrize(
    "content", [b"", b"Dear diary", b"[]", b'{"name": "app"}', b"\x89PNG\r\n\x00", b"SQLite format 3\x00"]
)
def test_a_file_in_no_known_format_is_refused_with_those_that_are(files, content):
    reply = files.post("notes.txt", content)

    assert (reply.status_code, reply.json()["code"], files.run_ids()) == (422, "unknown_format", [])
    assert "OTLP" in reply.json()["message"]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([{"event": "page_view", "actor": "u1", "timestamp": 1790000000}] * 3, "such as page_view"),
        ([{"name": "viewport", "content": "width=device-width"}, {"name": "robots", "content": "all"}], "conversation"),
        ([{"name": name, "role": "CEO", "content": "Great!", "rating": 5} for name in "ABA"], "conversation"),
        ([{"type": "click", "sessionId": "s1"}], "none is a message"),
        ([{"data": [{"id": "t1", "htmlPath": "/t1", "observations": ["o1"]}]}], "without their observations"),
    ],
)
def test_unrelated_json_is_refused_with_the_cause(files, items, cause):
    reply = files.post("site.json", items)

    assert (reply.status_code, reply.json()["code"], files.run_ids()) == (422, "unknown_format", [])
    assert cause in reply.json()["message"]


def test_a_real_log_may_start_with_unknown_events_and_a_chat_may_have_no_roles(files):
    said = {"event": "message.posted", "actor": "planner", "details": {"text": "Go."}}

    assert files.upload("log.jsonl", [*[{"event": "cache.warmed"}] * 1001, said])["accepted"] == 1002
    assert files.run_of("own.jsonl", [{"event": "cache.warmed", "runId": "r1"}]) == "r1"
    assert files.upload("chat.jsonl", [{"name": name, "content": "Hi"} for name in "ABA"])["format"] == "chat"


@pytest.mark.parametrize(
    ("names", "status"),
    [
        (["planner", "coder", "reviewer"], 200),
        (["billing", "RefundAgent"], 200),
        (["Research Agent", "Ada"], 200),
        (["planner"], 422),
        (["author", "generator", "googlebot", "user-agent"], 422),
        (["Home", "Meet our editor", "planner.py", "Contact"], 422),
    ],
)
def test_speakers_who_each_speak_once_are_a_chat_if_one_is_named_like_an_agent(files, names, status):
    assert files.post("short.json", [[{"name": name, "content": "Done."} for name in names]]).status_code == status


def test_events_with_no_run_or_id_are_one_run_that_is_not_over(files):
    said = {"event": "message.posted", "actor": "planner", "details": {"text": "Again."}}
    sent = {
        "event": "packet.created",
        "packetId": "p",
        "taskId": "t",
        "actor": "planner",
        "details": {"target": "coder"},
    }
    run = files.run_of("day.jsonl", [said, sent, said])
    grown = files.upload("day.jsonl", [said, sent, said, said])

    assert (grown["accepted"], grown["duplicates"], grown["runIds"]) == (1, 3, [run])
    assert (files.run(run)["name"], files.run(run)["finished"], len(files.said(run))) == ("day.jsonl", False, 3)
    assert files.handoffs(run) == [("planner", "coder", "awaiting", "pending")]
    assert files.run_of("day.jsonl", [said | {"actor": "coder"}]) != run


def test_the_route_may_name_the_run(files):
    assert files.run_of("log.jsonl", PACKETS, runId="release/42") == "release/42"


def test_a_recording_that_grew_is_over_at_its_new_end(files):
    run = files.run_of("log.jsonl", PACKETS[:1])
    assert files.findings(run) == {"unacknowledged"}

    assert files.upload("log.jsonl", PACKETS[:2])["accepted"] == 1
    assert (files.findings(run), len(files.events(run, "run.finished"))) == (set(), 1)


def test_only_an_admins_import_restores_a_persons_decision(api, project, elsewhere):
    admin = api("admin")
    agents = Agents(admin)
    admin.put_contract("pay", route={"source": "*", "target": "*"}, requireApproval=True)
    admin.decide(agents.packet(agents.hand_off())["escalationId"], "approve")
    export = "".join(export_lines(snapshot(project, agents.run))).encode()
    trusted, untrusted = elsewhere("admin"), elsewhere("agent")

    assert trusted.run_of("run.jsonl", export) == agents.run
    assert trusted.packets(agents.run) == admin.items(f"runs/{agents.run}/packets")
    assert trusted.upload("run.jsonl", export)["runIds"] == [agents.run]
    assert [each["line"] for each in untrusted.upload("run.jsonl", export)["refused"]] == [3, 4]


def test_an_export_whose_contracts_conflict_is_refused_whole(elsewhere):
    admin = elsewhere("admin")
    admin.api.put_contract("pay", requireApproval=True)
    header = {"transomExport": 1, "contracts": [{"name": "pay", "version": 1}]}

    assert admin.post("run.jsonl", [header, {"event": "run.started", "runId": "r"}]).status_code == 409
    assert admin.run_ids() == []


@pytest.mark.parametrize("framework", ["autogen", "langgraph", "pydantic-ai"])
def test_otlp_in_one_file_or_many_is_the_same(files, elsewhere, framework):
    paths, apart = sorted((DATA / "captures" / framework).glob("*.pb")), elsewhere()
    content = b"".join(path.read_bytes() for path in paths)
    receipt = files.upload("traces.bin", content)
    for path in paths:
        apart.upload(path.name, path.read_bytes())

    assert set(receipt["runIds"]) == set(files.run_ids()) == set(apart.run_ids())
    assert set(files.upload("again.bin", content)["runIds"]) == set(receipt["runIds"])
    for run in receipt["runIds"]:
        assert files.run(run)["finished"]
        assert files.handoffs(run) == apart.handoffs(run)


def test_otlp_json_that_is_cut_off_gives_the_spans_that_it_has(files):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in agent.items()]
    spans = [
        {
            "traceId": f"{number:032x}",
            "spanId": f"{number:016x}",
            "startTimeUnixNano": "1700000000000000000",
            "attributes": attributes,
        }
        for number in (1, 2, 3)
    ]
    receipt = files.upload("t.json", json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})[:-40].encode())

    assert (receipt["accepted"], len(receipt["refused"])) == (2, 1)
    assert [files.handoffs(run)[0][:2] for run in receipt["runIds"]] == [("user", "clerk")] * 2


def test_the_command_takes_folders_and_lists_bad_lines(server, tmp_path):
    project, api = server.new_project()
    (tmp_path / "old").mkdir()
    (tmp_path / "old/packets.jsonl.gz").write_bytes(gzip.compress(lines(PACKETS).encode() + b'\n{"cut'))
    (tmp_path / "traces.db").write_bytes((MAILMAN / "traces.db").read_bytes())
    (tmp_path / "notes.md").write_text("Not a recording.")

    done = server.run("import", str(tmp_path), "--project", project)

    assert "29 accepted, 0 duplicates, 1 refused" in done.stdout
    assert "line 30: It is cut off" in done.stderr and "notes.md: skipped" in done.stderr
    assert [run["counts"]["packets"] for run in api.items("runs")] == [13]
    assert server.run("import", str(tmp_path / "notes.md"), "--project", project, check=False).returncode == 1


def test_a_mistake_is_not_blamed_on_the_end_of_the_file(files):
    (stray,) = files.upload("log.jsonl", f"{lines(PACKETS[:2])}\n[\n{lines(PACKETS[2:5])}".encode())["refused"]
    (comma,) = files.upload("log.jsonl", f"{lines(PACKETS[:2])[:-1]},}}\n".encode())["refused"]

    assert (stray["line"], comma["line"]) == (3, 2)
    assert comma["message"].startswith("This is not JSON")


def test_spans_that_move_to_their_conversation_leave_no_empty_run(files):
    spans = [
        resource | {"scopeSpans": [scope | {"spans": [span]}]}
        for resource in as_json(bodies("langgraph/delegate_that_pauses")[0])["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    random.Random(3).shuffle(spans)
    for start in range(0, len(spans), 7):
        files.upload(f"{start}.json", [{"resourceSpans": spans[start : start + 7]}])

    assert files.run_ids() == ["trip-3"]
