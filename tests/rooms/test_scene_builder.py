from dataclasses import astuple

from handoffs.queries.snapshots import snapshot
from handoffs.store.placements import place
from rooms import scene_builder
from tests.runs.stories import refund
from tests.support.agents import Agents


def test_a_run_built_event_by_event_is_as_one_built_afresh(project, api, clock):
    story, sender = Agents(), api()
    ids = refund(story)
    story.work(story.hand_off("writer", "critic", meta={"retryOf": ids["check"]}))
    story.send("verification.verdict", ids["orders"], verdict="FAIL")
    story.send("agent.joined", None, "writer", room="research")
    story.send("run.finished")

    def built():
        return [astuple(each) for each in scene_builder.build_scene(snapshot(project, story.run), clock.now()).handoffs]

    for event in [*story.events[1:], story.events[0], None]:
        sender.post("events", event) if event else place(project.pk, "critic", "intake")
        clock.advance(0.5)
        kept = built()
        scene_builder._last_built.cache_clear()
        assert kept == built()
    assert len(kept) == len(ids) + 1
