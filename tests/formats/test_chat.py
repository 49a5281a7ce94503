import json

import pytest

from tests.formats.recorded import SAMPLES

DONE = ("acknowledged", "completed")
GROUP = [
    {"role": "system", "content": "Work as a team."},
    {"name": "Planner", "role": "user", "content": "Find the totals."},
    {"name": "Analyst", "role": "user", "content": [{"type": "text", "text": "They are 12."}, {"type": "image_url"}]},
    {"name": "Analyst", "role": "user", "content": "Checked twice."},
    {"name": "Planner", "role": "user", "content": "Thanks."},
]
MAGENTIC = [
    {"role": "human", "content": "When was the bridge built?"},
    {"role": "Orchestrator (thought)", "content": "Search first."},
    {"role": "Orchestrator (-> WebSurfer)", "content": "Search for the bridge."},
    {"role": "WebSurfer", "content": "It opened in 1932."},
    {"role": "Orchestrator (-> FileSurfer)", "content": "Check the archive."},
    {"role": "Orchestrator (termination condition)", "content": "1932."},
]


def test_with_no_explicit_handoff_each_change_of_speaker_is_one(files):
    run = files.run_of("group.json", json.dumps({"history": GROUP, "score": 1}).encode())

    assert files.handoffs(run) == [("Planner", "Analyst", *DONE), ("Analyst", "Planner", *DONE)]
    first = files.packets(run)[0]
    assert (first["objective"], first["result"]["resultSummary"]) == ("Find the totals.", "They are 12.\n[image_url]")
    assert files.rooms(run) == {"chat": {"Planner", "Analyst"}}
    assert (files.run(run)["name"], files.run(run)["counts"]["messages"]) == ("group.json", 5)
    assert first["inferred"] and files.findings(run) == set()


def test_magentic_one(files):
    run = files.run_of("m.jsonl", MAGENTIC)

    assert files.handoffs(run) == [
        ("user", "Orchestrator", *DONE),
        ("Orchestrator", "WebSurfer", *DONE),
        ("Orchestrator", "FileSurfer", "unacknowledged", "pending"),
    ]
    assert files.packets(run)[0]["result"]["resultSummary"] == "1932."
    assert files.run(run)["firstBreak"]["agent"] == "FileSurfer"


def test_swarm(files):
    run = files.run_of("swarm.json", (SAMPLES / "swarm.json").read_bytes())

    assert files.handoffs(run) == [("user", "Triage", *DONE), ("Triage", "Refunds Desk", *DONE)]
    assert [speaker for speaker, _ in files.said(run)] == ["user", "Triage", "Triage", "Refunds Desk"]
    assert files.packets(run)[1]["objective"] == "My parcel arrived broken."


def test_autogen(files):
    boilerplate = "Transferred to refunds, adopting the role of refunds immediately."
    messages = [
        {"source": "user", "content": "Refund me.", "type": "TextMessage"},
        {"source": "desk", "content": [{"id": "1", "name": "look_up", "arguments": "{}"}]},
        {"source": "desk", "content": [{"call_id": "1", "content": "No such order", "is_error": True}]},
        {"source": "desk", "target": "refunds", "content": boilerplate, "type": "HandoffMessage"},
        {"source": "refunds", "target": "user", "content": "Which order?", "type": "HandoffMessage"},
        {"source": "user", "target": "refunds", "content": "Order 7.", "type": "HandoffMessage"},
        {"source": "refunds", "content": "Refunded.", "type": "TextMessage"},
    ]
    run = files.run_of("team.json", json.dumps({"messages": messages}).encode())

    route = [("user", "desk"), ("desk", "refunds"), ("refunds", "user"), ("user", "refunds")]
    assert files.handoffs(run) == [(*ends, *DONE) for ends in route]
    assert [each["objective"] for each in files.packets(run)] == [
        "Refund me.",
        "Refund me.",
        "Which order?",
        "Order 7.",
    ]
    (returned,) = files.events(run, "tool.returned")
    assert (returned["details"]["toolName"], returned["details"]["toolStatus"]) == ("look_up", "error")


def test_a_tool_is_not_a_speaker_even_with_a_name(files):
    call = {"id": "c", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "user", "content": "Is it cold?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "name": "weather", "tool_call_id": "c", "content": "-3"},
        {"role": "assistant", "content": "Yes."},
    ]
    run = files.run_of("chat.jsonl", messages)

    assert files.handoffs(run) == [("user", "assistant", *DONE)]
    assert files.packets(run)[0]["result"]["resultSummary"] == "Yes."


def test_times_are_kept_and_never_made_up(files):
    timed = [each | {"timestamp": f"2026-03-01T09:0{minute}:00Z"} for minute, each in enumerate(MAGENTIC)]
    run = files.run_of("timed.jsonl", timed)

    assert files.packets(run)[1]["createdAt"] == "2026-03-01T09:02:00Z"
    assert "untimed" not in files.run(run)["tags"]
    assert "untimed" in files.run(files.run_of("untimed.jsonl", MAGENTIC))["tags"]


@pytest.mark.parametrize("messages", [GROUP, MAGENTIC], ids=["group", "magentic"])
def test_a_transcript_that_grows_ends_up_as_if_it_came_whole(files, elsewhere, messages):
    for length in range(1, len(messages) + 1):
        receipt = files.upload("log.jsonl", messages[:length])
        assert (receipt["accepted"], receipt["duplicates"]) == (1, length - 1)
    whole = elsewhere()
    run = whole.run_of("log.jsonl", messages)

    assert files.run_ids() == [run]
    for view in ("handoffs", "rooms", "said", "findings"):
        assert getattr(files, view)(run) == getattr(whole, view)(run)


def test_a_mended_line_takes_its_place(files):
    lines = [json.dumps(each).encode() for each in MAGENTIC]
    files.upload("log.jsonl", b"\n".join([*lines[:3], lines[3][:20], *lines[4:]]))
    run = files.run_of("log.jsonl", MAGENTIC)

    assert files.handoffs(run)[1] == ("Orchestrator", "WebSurfer", *DONE)
    assert files.run(run)["counts"]["messages"] == len(MAGENTIC)


def test_another_transcript_of_the_same_name_is_another_run_though_it_starts_alike(files):
    other = [*MAGENTIC[:3], {"role": "WebSurfer", "content": "Nothing found."}]
    runs = [files.run_of("log.jsonl", each) for each in (MAGENTIC, other, GROUP, other, MAGENTIC)]

    assert len(set(runs)) == 3
    assert (runs[3], runs[4]) == (runs[1], runs[0])


def test_a_renamed_copy_is_the_same_run(files):
    other = [*MAGENTIC[:3], {"role": "WebSurfer", "content": "Nothing found."}]
    files.upload("log.jsonl", MAGENTIC[:2])
    runs = [files.run_of("log.jsonl", each) for each in (MAGENTIC, other)]

    for run, messages in zip(runs, (MAGENTIC, other), strict=True):
        receipt = files.upload("log (1).json", json.dumps({"messages": messages}, sort_keys=True).encode())
        assert (receipt["accepted"], receipt["duplicates"], receipt["runIds"]) == (0, len(messages), [run])
    assert sorted(files.run_ids()) == sorted(runs)
    assert files.run(runs[0])["name"] == "log.jsonl"


def test_a_file_of_several_conversations_is_a_run_for_each(files):
    receipt = files.upload("set.jsonl", [{"messages": GROUP}, {"messages": MAGENTIC}])
    assert [len(files.packets(run)) for run in receipt["runIds"]] == [2, 3]


@pytest.mark.parametrize(
    "handoff",
    [
        [{"role": "Desk (day) (-> Refunds (EU))", "content": "Yours."}],
        [{"source": "Desk", "target": "Refunds (EU)", "type": "HandoffMessage"}],
        [{"sender": "Desk", "content": None}, {"role": "tool", "content": '{"assistant": "Refunds (EU)"}'}],
    ],
    ids=["magentic", "autogen", "swarm"],
)
def test_a_target_with_brackets_in_its_name_is_seen_to_answer(files, handoff):
    run = files.run_of("chat.jsonl", [*handoff, {"name": "Refunds (EU)", "content": "Refunded."}])
    assert files.handoffs(run) == [("Desk", "Refunds", *DONE)]


def test_an_empty_reply_ends_the_work_and_later_text_is_the_result(files):
    messages = [GROUP[1], {"name": "Analyst", "content": ""}, GROUP[3]]
    assert files.handoffs(files.run_of("chat.jsonl", messages[:2])) == [("Planner", "Analyst", *DONE)]
    assert files.packets(files.run_of("chat.jsonl", messages))[0]["result"]["resultSummary"] == "Checked twice."


@pytest.mark.parametrize("other", [{"events": [{"step": 1}]}, {"history": ["drafted"]}, {"role": "support"}])
def test_the_messages_are_found_among_an_objects_other_fields(files, other):
    run = files.run_of("chat.json", json.dumps(other | {"messages": GROUP}).encode())
    assert files.run(run)["counts"]["messages"] == len(GROUP)
