"""Traces that other tools saved give the picture that the same spans give over OTLP."""

import gzip
import json
import os
import random
from dataclasses import replace

import pytest
from msgspec import structs

from handoffs.formats.files import detect, readers
from handoffs.formats.otlp.spans import Span
from handoffs.formats.records import Record
from handoffs.protocol.refusals import Limits, Refused
from tests.formats.otlp import writers
from tests.formats.otlp.memory import DATA, Inferred, Trace, bodies, spans
from tests.formats.otlp.test_decoding import as_json
from tests.formats.test_fuzz import mutated

STORIES = [
    "claude_agent_sdk/subagents_in_turn",
    "crewai/coworker_fails",
    "google_adk/transfer_and_return.content",
    "langgraph/own_handoff_tool",
    "langgraph/own_handoff_tool.openllmetry",
    "openai_agents/handoff_and_return",
    "pydantic_ai/nested_delegation",
    "smolagents/managed_agent_fails",
    "strands/swarm_comes_back",
    "vercel/delegate_fails",
]
WITH_LINKS = ["agent_framework/fan_out_and_in", "autogen/unknown_target"]
WRITERS = [writers.console, writers.console_lines, writers.jaeger, writers.zipkin, writers.zipkin_v1, writers.langfuse]


@pytest.fixture
def read(tmp_path):
    def read(content, **limits):
        path = tmp_path / "saved"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        recording = readers.recognise(detect.Source(path, replace(Limits(), **limits)), "saved", None, None)
        return [item for _, item in recording.items()]

    return read


def picture(records):
    shown = Inferred(records)
    return sorted(shown.lines), shown.tokens, shown.first_breaks, sorted(shown.findings)


def recorded(name):
    return [Span.of(record) for record in spans(name)]


def delegation():
    trace = Trace()
    planner, call = trace.new_id(), trace.new_id()
    made = [
        trace.agent("stock", 2, 4, call, asked="Any left?", tokens=100),
        trace.tool("ask_stock", 1, 5, planner, id=call),
        trace.agent("planner", 0, 10, id=planner),
    ]
    return [Span.of(record) for record in made]


@pytest.mark.parametrize("name", STORIES + WITH_LINKS)
def test_a_recording_is_the_same_however_it_was_saved(read, name):
    wanted = picture(spans(name))
    for write in WRITERS[:3] if name in WITH_LINKS else WRITERS:
        assert picture(read(write(recorded(name)))) == wanted, write.__name__


@pytest.mark.parametrize("path", sorted(DATA.glob("phoenix/*/*.json.gz")), ids=lambda path: path.name)
def test_what_phoenix_gave_back(read, path):
    """Phoenix 20.26 was sent the recording of this name. The file's next suffix says how it was asked for it."""
    name = f"{path.parent.name}/{path.name.partition('.')[0]}"

    assert picture(read(gzip.decompress(path.read_bytes()))) == picture(spans(name))


def test_a_span_may_be_saved_twice_and_before_it_ends(files):
    whole = delegation()
    started = [structs.replace(each, end=0) for each in whole]
    killed = writers.console([*started[1:], *whole[:1], *started[1:], *whole[:1]])

    receipt = files.upload("traces.jsonl", killed.encode())
    (run,) = receipt["runIds"]
    assert (receipt["format"], receipt["accepted"], receipt["duplicates"], receipt["refused"]) == ("spans", 3, 3, [])
    assert [each[3] == "completed" for each in files.handoffs(run)] == [False, True]

    assert files.run_of("traces.jsonl", (killed + writers.console(whole)).encode()) == run
    assert ([each[3] for each in files.handoffs(run)], files.findings(run)) == (["completed"] * 2, set())


def test_a_saved_copy_of_spans_that_are_here_adds_nothing(files):
    name = "pydantic_ai/nested_delegation"
    first = files.upload("sent.pb", bodies(name)[0])

    for write in WRITERS:
        receipt = files.upload("copy.json", write(recorded(name)).encode())
        assert (receipt["duplicates"], receipt["runIds"]) == (first["accepted"], first["runIds"]), write.__name__


def test_what_else_the_program_printed_costs_no_span(read):
    printed = 'Starting\n{"event": "ready", "level": "info"}\n' + writers.console(delegation()) + "Done\n"

    assert [type(each) for each in read(printed)] == [Refused, Refused, Record, Record, Record, Refused]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("item_bytes", [8_000_000, 1000], ids=["parsed whole", "too large for that"])
def test_the_wrappers_of_apis_and_downloads(read, indent, item_bytes):
    made = delegation()
    flat = [json.loads(line) for line in writers.console_lines(made).splitlines()]
    (trace,), zipkin = json.loads(writers.langfuse(made)), json.loads(writers.zipkin(made))
    observations = [each | {"metadata": json.dumps(each["metadata"])} for each in trace["observations"]]
    documents = [
        flat,
        {"sessionId": "s", "spans": flat},
        {"traces": [{"spans": flat}]},
        [zipkin[:1], zipkin[1:]],
        json.loads(writers.jaeger(made)),
        json.loads(writers.jaeger(made))["data"][0],
        trace,
        {"trace": {"id": trace["id"]}, "observations": observations},
        {"data": observations, "meta": {"page": 1}},
    ]
    for number, document in enumerate(documents):
        items = read(json.dumps(document, indent=indent), item_bytes=item_bytes)
        assert Inferred(items).lines == ["user -> planner", "planner => stock"], number


@pytest.mark.parametrize("item_bytes", [8_000_000, 1000])
@pytest.mark.parametrize("wrapper", ["trace", "result"])
def test_tempos_and_jaegers_apis_wrap_otlp(read, wrapper, item_bytes):
    name = "pydantic_ai/nested_delegation"
    document = {wrapper: as_json(bodies(name)[0]), "metrics": {"inspectedBytes": "1"}}

    assert read(json.dumps(document, indent=1), item_bytes=item_bytes) == spans(name)


@pytest.mark.parametrize("write", [writers.console, writers.jaeger, writers.zipkin, writers.langfuse])
def test_a_file_that_is_cut_off_gives_the_spans_that_it_has(read, write):
    text = write(delegation())

    assert [type(each) for each in read(text[: text.rindex("planner")])] == [Record, Record, Refused]


@pytest.mark.parametrize(
    ("marks", "times"), [({"sr": 2, "ss": 5}, (2, 5)), ({"cs": 1, "sr": 2, "ss": 5, "cr": 7}, (1, 7))]
)
def test_zipkins_first_version_may_give_times_only_as_annotations(read, marks, times):
    zero = 1_790_000_000_000_000
    annotations = [{"value": mark, "timestamp": zero + at} for mark, at in marks.items()]
    span = {"traceId": "a1", "id": "b2", "name": "ask", "annotations": annotations}
    timed = span | {"timestamp": zero + times[0], "duration": times[1] - times[0]}

    (record,) = read(json.dumps([span]))
    assert isinstance(record, Record)
    assert [record] == read(json.dumps([timed]))


@pytest.mark.parametrize(("stated", "counted"), [(5, 1005), (1005, 1005)])
def test_input_tokens_include_the_cached_ones_however_they_were_stated(read, stated, counted):
    counts = {"prompt": stated, "completion": 20, "prompt_details.cache_read": 900, "prompt_details.cache_write": 100}
    attributes = {f"llm.token_count.{name}": count for name, count in counts.items()}
    span = {"trace_id": "a1", "span_id": "b2", "name": "lead", "start_time": 1790000000, "end_time": 1790000009}

    shown = Inferred(read(json.dumps([span | {"attributes": attributes | {"openinference.span.kind": "AGENT"}}])))

    assert shown.tokens == [counted, 20]


def test_langfuses_own_observations(read):
    def observation(id, kind, name, parent, start, end, **more):
        times = {"start_time": f"2026-03-01 09:00:0{start}+00:00", "end_time": f"2026-03-01 09:00:0{end}+00:00"}
        return (
            {"id": id, "trace_id": "order 7", "type": kind, "name": name, "parent_observation_id": parent}
            | times
            | more
        )

    used = {"input": 60, "input_cached_tokens": 40, "output": 20, "total": 120}
    observations = [
        observation("a", "AGENT", "planner", None, 0, 9, input={"task": "Restock"}),
        observation("b", "GENERATION", "think", "a", 1, 2, model="gpt-4o-mini", usage_details=used),
        observation("c", "TOOL", "ask_stock", "a", 3, 8),
        observation("d", "AGENT", "stock", "c", 4, 7, level="ERROR", status_message="No such shelf"),
    ]
    shown = Inferred(read(json.dumps(observations)))

    assert (shown.lines, shown.tokens) == (["user -> planner", "planner => stock: failed"], [100, 20])
    assert shown.sent("planner")[0]["objective"] == "Restock"


@pytest.mark.parametrize("write", WRITERS[1:])
def test_a_mutated_file_is_read_or_refused(read, write):
    text = write(recorded("vercel/delegate_fails")[:3] + delegation())
    items = [json.loads(each) for each in text.splitlines()] if write is writers.console_lines else json.loads(text)
    for seed in range(10 * int(os.environ.get("TRANSOM_FUZZ_ROUNDS", "6"))):
        try:
            found = read(json.dumps(mutated(items, random.Random(seed))))
        except Refused as refusal:
            assert refusal.code == "unknown_format"
        else:
            Inferred([each for each in found if isinstance(each, Record)])
