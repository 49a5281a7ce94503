"""Output schemas come from agents, and must be safe to run."""

import socket

import pytest

SCHEMA = {"required": ["total"], "properties": {"lines": {"items": {"type": "number"}}, "total": {"maximum": 9}}}


def verified(agents, schema, output):
    packet = agents.hand_off(outputSchema=schema)
    agents.work(packet, output=output)
    view = agents.packet(packet)
    return view["verdict"], *(view["findings"][0][name] for name in ("path", "message") if view["findings"])


@pytest.mark.parametrize(
    ("output", "path", "words"),
    [
        ({}, "output.total", "output.total is missing"),
        ({"total": 1, "lines": [1, "two"]}, "output.lines[1]", 'is text ("two"), not a number'),
        ({"total": 10}, "output.total", "greater than the maximum of 9"),
        ({"total": 1, "lines": ["half a pair \ud83d"]}, "output.lines[0]", "not a number"),
    ],
)
def test_a_failure_names_the_field(agents, output, path, words):
    verdict, found_at, message = verified(agents, SCHEMA, output)

    assert (verdict, found_at) == ("FAIL", path)
    assert words in message


def test_evidence_is_required_when_the_packet_says_so(agents):
    packets = [agents.hand_off(evidenceRequired=True) for _ in range(2)]
    for packet, evidence in zip(packets, ([], ["ledger.csv"]), strict=True):
        agents.work(packet, evidence=evidence)

    assert [agents.packet(each)["verdict"] for each in packets] == ["INCONCLUSIVE", "PASS"]


def test_a_schema_fetches_nothing(agents):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)

        verdict, *_ = verified(agents, {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}, 1)

        assert verdict == "INCONCLUSIVE"
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_pattern_that_would_backtrack_for_years_does_not(agents):
    assert verified(agents, {"pattern": "^(a+)+$"}, "a" * 200 + "!")[0] == "FAIL"
    assert verified(agents, {"pattern": r"^(a+)+\1$"}, "a" * 200 + "!")[0] == "INCONCLUSIVE"


def test_references_that_double_at_every_step_do_not_stall(agents):
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    schema = {"$defs": doubling | {"d60": {"type": "number"}}, "$ref": "#/$defs/d0"}

    assert [verified(agents, schema, output)[0] for output in (1, "one")] == ["PASS", "FAIL"]
