"""Each app runs on its real framework, and a real Transom shows what it did."""

import contextlib
from collections import Counter

import pytest
from apps import EXPECTED, settings, stories

CASES = [
    pytest.param(framework, setting, story, id=f"{framework}.{story}.{setting}".rstrip("."))
    for framework in EXPECTED
    for setting in settings(framework)
    for story in stories(framework, setting)
]


@pytest.fixture(scope="module")
def player(transom):
    """Keeps an app's process for as long as the cases stay with its framework and setting."""
    current = {}

    def player(*key):
        if key not in current:
            stack.close()
            current.clear()
            current[key] = stack.enter_context(transom.watching(*key))
        return current[key]

    with contextlib.ExitStack() as stack:
        yield player


@pytest.mark.parametrize(("framework", "setting", "story"), CASES)
def test_app(player, framework, setting, story):
    truth = EXPECTED[framework][story]

    outcome, shown = player(framework, setting)(story)

    assert outcome.untrue(truth) is None
    if setting in truth.get("unclear", []):
        facts = [line for line, basis in shown.lines_and_bases if basis != "order"]
        assert facts and not Counter(facts) - Counter(truth["packets"])
        return
    assert shown.lines == sorted(truth["packets"])
    assert len({packet["runId"] for packet in shown.packets}) == truth.get("runs", 1)
    if "tokens" in truth and setting not in truth.get("without_tokens", []):
        assert shown.tokens == truth["tokens"]
    if wanted := truth.get("first_break"):
        assert shown.first_breaks in [[each] for each in ([wanted] if isinstance(wanted, str) else wanted)]
    else:
        assert (shown.first_breaks, shown.findings) == ([], [])
