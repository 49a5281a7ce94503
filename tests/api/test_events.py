"""What is taken in, and what is refused."""

import gzip
import json

import pytest

from handoffs.protocol.refusals import Limits

BODIES = {
    "array": lambda events: json.dumps(events).encode(),
    "wrapped": lambda events: json.dumps({"events": events}, indent=2).encode(),
    "lines": lambda events: "\r\n\r\n".join(map(json.dumps, events)).encode("utf-8-sig"),
}


def created(packet="p1", **fields):
    return {
        "event": "packet.created",
        "runId": "r1",
        "packetId": packet,
        "actor": "a",
        "details": {"target": "b"},
    } | fields


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("encoding", ["gzip", ""])
def test_every_form_of_body(agents, form, encoding):
    body = BODIES[form]([created("p1"), created("p2")])

    reply = agents.api.post("events", gzip.compress(body) if encoding else body, {"Content-Encoding": encoding})

    assert reply.json() == {"accepted": 2, "duplicates": 0, "refused": []}


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (17, "must be a JSON object"),
        ({"runId": "r1"}, "needs event"),
        (created(details={}), "packet.created needs details.target"),
        (created(details={"target": "b", "tools": "read"}), "details.tools must be a list"),
        (created(details={"target": "b", "ackTimeoutMs": -1}), "details.ackTimeoutMs must be a number"),
        (created(packetId=None), "needs packetId"),
        (created(packetId=".."), "packetId must be text"),
        (created(packetId="transom:p1"), "must not start with"),
        (created(runId=None), "needs runId"),
        (created(timestamp="yesterday"), "timestamp must be"),
        (created(timestamp=1e300), "timestamp must be"),
    ],
)
def test_a_bad_item_is_named_and_costs_no_neighbour(agents, item, words):
    receipt = agents.api.post("events", [created("before"), item, created("after")]).json()

    assert (receipt["accepted"], [each["index"] for each in receipt["refused"]]) == (2, [1])
    assert words in receipt["refused"][0]["message"]
    assert words in agents.api.items("refusals")[0]["message"]


def test_a_broken_line_costs_only_itself(agents):
    body = f"{json.dumps(created('p1'))}\n{{oops\n{json.dumps(created('p2'))}".encode()

    assert agents.api.post("events", body).json()["accepted"] == 2
    assert [agents.api.post("events", each).status_code for each in (b"{oops", b"", b"[1]")] == [400, 400, 422]


def test_spelling_does_not_make_another_event(agents):
    first = created(eventId=7, timestamp="2026-03-01T10:00:00+01:00", details={"target": "b", "ackTimeoutMs": 5})
    second = {
        "event": "packet.created",
        "event_id": "7",
        "run_id": "r1",
        "packet_id": "p1",
        "actor": "a",
        "task_id": None,
    }
    second |= {"timestamp": 1_772_355_600_000, "details": {"ack_timeout_ms": 5.0, "target": "b", "source": "a"}}

    receipt = agents.api.post("events", [first, second, first | {"eventId": 8}, first | {"actor": "c"}]).json()

    assert (receipt["accepted"], receipt["duplicates"], receipt["refused"][0]["code"]) == (1, 2, "event_id_conflict")


def test_a_packet_is_created_once_and_in_one_run(agents):
    agents.api.post("events", created())

    items = [created(details={"target": "c"}), created(event="packet.acknowledged", runId="r2")]

    assert [each["code"] for each in agents.api.post("events", items).json()["refused"]] == ["packet_id_conflict"] * 2


def test_users_data_comes_back_as_it_went(agents):
    payload = {"final_status": None, "big": 2**70, "odd": "\x00\ud83d", "Nested": {"price": 1.5}}
    body = json.dumps(
        created(
            custom=1, details={"target": "b", "payload": payload | {"nan": float("nan")}, "objective": "\x00\ud83d"}
        )
    )

    agents.api.post("events", body.encode())

    assert agents.packet("p1")["payload"] == payload | {"nan": None}
    assert agents.api.items("runs/r1/events")[0]["custom"] == 1


def test_no_sender_can_pass_for_transom_or_a_person(agents):
    stamps = {"origin": "person", "seq": 99, "sentBy": "boss", "gate": {"action": "deny"}, "inferred": True}

    agents.api.post("events", created(**stamps))

    (event,) = agents.api.items("runs/r1/events")
    assert [event.get(name) for name in ("origin", "seq", "sentBy", "inferred")] == ["sender", 1, "agent", None]
    assert agents.packet("p1")["delivery"] == "awaiting"
    assert agents.refusal("packet.overdue", "p1", deadline="ack")["code"] == "reserved_event"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("together", [True, False])
def test_a_packet_filed_under_its_task_moves_to_its_run(agents, together):
    filed = {"packetId": "p1", "taskId": "t1"}
    items = [
        filed | {"event": "packet.acknowledged"},
        filed | {"event": "escalation.raised", "details": {"escalationId": "x"}},
        created(),
    ]

    for batch in [items] if together else items:
        agents.api.post("events", batch)

    (run,) = agents.api.items("runs")
    assert (run["runId"], run["counts"]["events"], agents.escalation("x")["runId"]) == ("r1", 3, "r1")
    assert len(agents.api.items("runs/r1/events")) == 3


def test_each_limit_is_named_by_its_refusal(agents, settings):
    settings.TRANSOM_LIMITS = Limits(item_bytes=300, request_bytes=2_000, request_items=4, nesting=5)
    items = [created("p1", big="x" * 300), created("p2", deep=[[[[[]]]]]), created("p3", wide="é" * 80)]

    receipt = agents.api.post("events", items).json()
    too_many = agents.api.post("events", [created()] * 5)
    inflating = agents.api.post("events", gzip.compress(b" " * 10**7), {"Content-Encoding": "gzip"})

    assert (receipt["accepted"], too_many.status_code, inflating.status_code) == (1, 413, 413)
    messages = [each["message"] for each in (*receipt["refused"], too_many.json(), inflating.json())]
    assert [each.rpartition("MAX_")[2] for each in messages] == [
        "ITEM_BYTES).",
        "NESTING).",
        "REQUEST_ITEMS).",
        "REQUEST_BYTES).",
    ]


@pytest.mark.parametrize("wrapper", ["[%s]", '{"events": [%s]}'])
def test_an_item_that_is_beyond_the_parser_costs_only_itself(agents, wrapper):
    odd = ["9" * 5_000, '{"a":[' * 5_000 + "]}" * 5_000, json.dumps('"' + "[" * 500), "[" * 90 + "]" * 90]
    items = [
        json.dumps(created(f"p{n}", details={"target": "coder", "payload": "?"})).replace('"?"', text)
        for n, text in enumerate(odd)
    ]

    receipt = agents.api.post("events", (wrapper % ",".join(items)).encode()).json()

    assert [(each["index"], each["code"]) for each in receipt["refused"]] == [
        (0, "invalid_json"),
        (1, "limit_exceeded"),
    ]
    assert [agents.packet(f"p{n}")["payload"] for n in (2, 3)] == [json.loads(text) for text in odd[2:]]
    assert agents.api.post("events", b"[" * 10**6).status_code == 413


def test_lists_page_to_the_end(agents):
    packets = [agents.hand_off() for _ in range(5)]

    seen, query = [], ""
    while query is not None:
        page = agents.api.read(f"runs/{agents.run}/packets?limit=2{query}")
        seen.append([each["packetId"] for each in page["items"]])
        query = page["next"] and f"&cursor={page['next']}"

    assert seen == [packets[:2], packets[2:4], packets[4:]]


def test_rooms_are_placed_declared_or_inferred(agents):
    agents.send("agent.joined", actor="lead", room="research")
    brief = agents.hand_off("planner", "lead")
    scouting = agents.hand_off("lead", "scout", parentPacketId=brief)
    agents.hand_off("scout", "runner", parentPacketId=scouting)
    agents.hand_off("ping", "pong", parentPacketId=brief)
    agents.hand_off("pong", "ping", parentPacketId=brief)

    rooms = {room["name"]: room["agents"] for room in agents.api.read(f"runs/{agents.run}")["rooms"]}

    assert rooms == {
        "research": ["lead", "scout", "runner"],
        "planner": ["planner"],
        "ping": ["ping"],
        "pong": ["pong"],
    }


def test_types_and_stamps_are_known_in_any_spelling(agents):
    agents.api.post("events", [created(event="Packet.Created", sent_by="boss"), created(event="My.Type")])

    events = agents.api.items("runs/r1/events")

    assert [(each["event"], each.get("sent_by")) for each in events] == [("packet.created", None), ("My.Type", None)]
    assert agents.refusal("PACKET.OVERDUE", "p1", deadline="ack")["code"] == "reserved_event"


def test_gzip_is_recognised_without_its_header(agents):
    assert agents.api.post("events", gzip.compress(json.dumps(created()).encode())).json()["accepted"] == 1


def test_a_query_is_spelt_as_freely_as_an_event(agents):
    agents.api.post("events", [created("p1"), created("p2")])

    assert [each["packetId"] for each in agents.api.items("events?packet_id=p2")] == ["p2"]
    assert agents.api.get("runs/r1/report?format=MD").status_code == 200


@pytest.mark.parametrize("path", ["runs", "escalations/x"])
def test_a_wrong_method_is_an_error_like_any_other(agents, path):
    reply = agents.api.request("DELETE", path)

    assert (reply.status_code, reply.json()["code"], reply["Allow"]) == (405, "method_not_allowed", "GET")
