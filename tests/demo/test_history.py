"""The demo's past is sent like any traffic, and what is wrong in it is found by the real review."""

import gzip
import re

from dashboard.demo import player
from dashboard.demo.history import send_history
from dashboard.demo.script import Story
from dashboard.demo.sending import send_events
from handoffs.models import EventRow
from tests.support.server import ROOT


def test_a_release_of_the_recorded_app_began_its_one_problem(project, api, clock):
    send_history(project, clock.now())

    reader = api("viewer")
    (problem,) = reader.items("problems")
    named = [problem[key] for key in ("path", "source", "target", "firstRelease", "count")]
    assert named == ["payload.refund.amount", "reader", "checker", "1.1.0", 5]
    runs = reader.items("runs?limit=100")
    assert [bool(run["firstBreak"]) for run in runs] == [True] * 5 + [False] * 48
    assert all(run["finished"] and run["usage"]["estimated"] and run["usage"]["cost"] > 0 for run in runs)
    first = reader.items(f"runs/{runs[0]['runId']}/packets")[0]
    assert "with their currency" in str(reader.items(f"packets/{first['packetId']}/calls"))


def test_the_history_is_sent_once(project, clock):
    send_history(project, clock.now())
    events = EventRow.objects.count()
    clock.advance(seconds=86_400)

    send_history(project, clock.now())

    assert EventRow.objects.count() == events


def without_model_calls(beats):
    return [event for _, event in beats if event["event"] != "model.called"]


def test_the_project_of_an_earlier_release_gains_the_recording_and_keeps_its_runs(project, api, clock):
    done, waiting = Story(88201, goes_wrong=False), Story(88213, goes_wrong=True)
    send_events(project, without_model_calls([*done.opening(), *waiting.opening()]))
    theirs = EventRow.objects.filter(run_id__in=[done.run_id, waiting.run_id])
    events = theirs.count()

    send_history(project, clock.now())
    player.perform(project, waiting.opening())

    assert theirs.count() == events
    assert len(api("viewer").items("runs?brokenBy=reader")) == 5


def test_the_recording_names_no_folder_of_the_machine_that_made_it():
    recording = gzip.decompress((ROOT / "dashboard/demo/refund_desk.pb.gz").read_bytes())

    assert set(re.findall(rb'File "(/[^/]*)', recording)) == {b"/app"}
