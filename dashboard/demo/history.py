"""The demo's past: a week that went well, and then a release that broke the recorded app."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby

from dashboard.demo.recording import RecordedRun, recorded_runs
from dashboard.demo.script import Story
from dashboard.demo.sending import send_events, send_spans
from handoffs.models import Project, RunRow
from handoffs.problems.history import learn_from_history
from handoffs.problems.reviewing import catch_up
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json

EARLIER_ORDERS = range(88201, 88213)
_HOUR = 3600 * timestamps.SECOND


def send_history(project: Project, now: int) -> None:
    """Sends the runs that the project lacks, unless it has had the last of them."""
    recorded = recorded_runs()
    before = [each for each in recorded if each.release == recorded[0].release]
    after = recorded[len(before) :]
    runs = RunRow.objects.filter(project=project)
    if runs.filter(run_id__in=[each.run_id for each in after]).exists():
        return
    # A project from before routes were learned judges no payload until it has read its past.
    while runs.exists() and learn_from_history(now):
        pass

    stories = [Story(order, goes_wrong=False) for order in EARLIER_ORDERS]
    week = [*_spread(before, now - 156 * _HOUR, now - 9 * _HOUR), *_spread(stories, now - 150 * _HOUR, now - 6 * _HOUR)]
    stored = set(runs.filter(run_id__in=[run.run_id for _, run in week]).values_list("run_id", flat=True))
    # Runs are listed in the order of their arrival, so the two kinds take turns.
    missing = sorted((each for each in week if each[1].run_id not in stored), key=lambda each: each[0])
    for _, group in groupby(missing, key=lambda each: type(each[1])):
        _send(project, list(group))
    _send(project, _spread(after, now - 3 * _HOUR, now - _HOUR // 4))
    catch_up(project.pk)


def _spread(runs: Sequence[RecordedRun | Story], first: int, last: int) -> list[tuple[int, RecordedRun | Story]]:
    return [(first + (last - first) * place // (len(runs) - 1), run) for place, run in enumerate(runs)]


def _send(project: Project, runs: list[tuple[int, RecordedRun | Story]]) -> None:
    if spans := [run.starting_at(at) for at, run in runs if isinstance(run, RecordedRun)]:
        send_spans(project, chain(*spans))
    if events := [_events(run, at) for at, run in runs if isinstance(run, Story)]:
        send_events(project, chain(*events))


def _events(story: Story, at: int) -> Iterator[Json]:
    for pause, event in (*story.opening(), *story.ending({"amount": story.amount, "currency": "EUR"})):
        at += int(pause * (0.8 + story.order % 5 / 5) * timestamps.SECOND)
        yield event | {"timestamp": timestamps.iso(at)}
