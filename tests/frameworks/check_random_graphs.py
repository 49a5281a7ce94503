"""Random LangGraph graphs run against a real Transom, which must draw the edges that were really taken."""

from collections import Counter

import pytest
from apps import settings


@pytest.fixture(scope="module", params=settings("langgraph"), ids=lambda setting: setting or "openinference")
def play(transom, request):
    with transom.watching("langgraph", request.param) as play:
        yield play


@pytest.mark.parametrize("seed", range(20))
def test_random_graph(play, seed):
    outcome, shown = play("random_graph", seed)

    assert outcome.error is None
    truth = outcome.returned
    assert shown.tokens == outcome.tokens
    assert (shown.first_breaks, shown.findings) == ([], [])
    if truth["reads"]:
        assert shown.lines == truth["packets"]
    else:
        # No prompt shows which parallel branch led where, so a source may be wrong if it is marked as a guess.
        facts = [f"{each['source']} -> {each['target']}" for each in shown.packets if each["basis"] != "order"]
        assert not Counter(facts) - Counter(truth["packets"])
        assert {each["target"] for each in shown.packets} == {line.split()[-1] for line in truth["packets"]}
