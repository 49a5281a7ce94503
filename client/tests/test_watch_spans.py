"""What a watched app sends: whole spans, in sizes that get through, without its secrets."""

import json

import pytest

from watched import WATCH, attributes, finish

HOOK = """
    def redact(content):
        import json
        content.get("input.value", {}).pop("password", None)
        return json.loads(json.dumps(content).replace("123", "***"))
"""
SECRETS = """
    given = {"input.value": '{"password": "hunter2", "card": "123"}', "session.id": "s123"}
    try:
        with span("work", attributes=given):
            input()
            raise ValueError("card 12" + "3")
    except ValueError:
        pass
"""


def test_a_long_conversation_keeps_every_attribute_and_event(programs, receiver):
    programs.run("""
        with span("call") as call:
            for n in range(300):
                call.set_attribute(f"message.{n}", "half a pair \\ud83d")
                call.add_event("message")
    """)

    call = receiver.span("call")
    assert (len(call.attributes), len(call.events)) == (300, 300)
    assert attributes(call)["message.0"] == "half a pair ?"


@pytest.mark.parametrize("limit", [7 * 2**20, 2**20], ids=["Transom", "a proxy"])
def test_batches_are_split_and_a_span_that_is_too_large_still_ends(programs, receiver, limit):
    receiver.limit = limit

    _, said = programs.run("""
        for size in [400_000] * 20 + [9_000_000]:
            with span(str(size), attributes={"large": "x" * size, "small": "kept"}): pass
        from transom_client import watch
        assert watch().flush(120)
    """)

    assert [len(span.attributes) for span in receiver.spans] == [2] * 20 + [1]
    assert attributes(receiver.span("9000000")) == {"small": "kept"}
    assert "too large" in said[-1]


@pytest.mark.parametrize(
    ("under", "lines"),
    [
        ((WATCH, "--redact", "hook:redact"), ""),
        ((), "import hook, transom_client\ntransom_client.watch(redact=hook.redact)\n"),
        ((WATCH,), "import hook, transom_client\ntransom_client.Transom(redact=hook.redact)\n"),
    ],
    ids=["option", "call", "client"],
)
def test_the_redact_hook_covers_starts_attributes_events_and_errors(programs, receiver, under, lines):
    programs.write(HOOK, name="hook.py")
    app = programs.start(lines, SECRETS, under=under)
    start = receiver.start_of("work")
    finish(app)

    work = receiver.span("work")
    for each in (start, work):
        assert json.loads(attributes(each)["input.value"]) == {"card": "***"}
        assert attributes(each)["session.id"] == "s123"
    assert work.status.message == "ValueError: card ***"
    assert attributes(work.events[0])["exception.message"] == "card ***"


def test_a_hook_that_raises_lets_no_content_out(programs, receiver):
    lines = "from transom_client import watch\nwatch(redact=lambda content: int(str(content)))\n"

    _, said = programs.run(lines, SECRETS, under=())

    work = receiver.span("work")
    assert (attributes(work), work.status.code, work.status.message) == ({"session.id": "s123"}, 2, "")
    assert not work.events[0].attributes
    assert said[-1] == "transom: The redact hook raised ValueError, so a span was sent without its content."


def test_a_hook_that_cannot_be_loaded_lets_nothing_out(programs, receiver):
    _, said = programs.run(SECRETS, under=(WATCH, "--redact", "missing:redact"))

    assert not receiver.all
    assert "--redact missing:redact cannot be loaded" in said[-1]


def test_its_requests_stay_out_of_the_apps_log(programs, receiver):
    _, said = programs.run("import logging\nlogging.basicConfig(level=logging.INFO)\nwith span('work'): pass")

    assert receiver.names == ["work"]
    assert all(line.startswith("transom: ") for line in said)
