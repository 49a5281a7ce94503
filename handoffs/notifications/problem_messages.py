"""One message for a problem that is new, has returned or is rising, if that is still true when its time comes."""

from collections import Counter

from django.db import transaction

from handoffs.models import Project
from handoffs.notifications.digests import forget_old
from handoffs.notifications.items import MOST_ITEMS, Address
from handoffs.notifications.models import Delivery
from handoffs.problems.models import News, Problem, State
from handoffs.problems.queries import is_still_rising, problem_view, problems_of
from handoffs.problems.reviewing import READER_SECONDS, catch_up
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import Json, dump
from handoffs.store import sql

TOPIC = "grouped problems"


def gather_problems(now: int, address: Address) -> None:
    due = Problem.objects.filter(news_due__lte=now)
    for project in Project.objects.filter(pk__in=due.values("project_id")):
        # A retry that mended a run may be waiting for its review.
        catch_up(project.pk, READER_SECONDS)
        with transaction.atomic():
            sql.lock_project(project.pk)
            news = [(each.news, each.problem_id) for each in due.filter(project=project) if _take_news(each)]
            due.filter(project=project).update(news="", news_due=None)
            for rule in project.notification_rules.filter(enabled=True):
                wanted = [each for each in news if each[0] in rule.triggers.split()]
                delivery = Delivery(rule=rule, topic=TOPIC, notices=dump(wanted), created=now, due=now)
                if wanted and compose(delivery, address):
                    delivery.save()
                    forget_old(rule, now)


def compose(delivery: Delivery, address: Address) -> bool:
    """Write the delivery's body from those of its problems that are still open, without saving. False if none is."""
    project, triggers = delivery.rule.project, {problem_id: trigger for trigger, problem_id in delivery.wanted}
    problems = problems_of(project.pk).filter(problem_id__in=triggers, state=State.OPEN).order_by("-count", "pk")
    items = [
        _item(triggers[each.problem_id], each, address("problem", project.name, each.problem_id)) for each in problems
    ]
    if not items:
        return False
    data = {
        "project": project.name,
        "url": items[0]["url"] if len(items) == 1 else address("problems", project.name),
        "counts": Counter(item["type"] for item in items),
        "items": items[:MOST_ITEMS],
    }
    kind = items[0]["type"] if len(items) == 1 else "digest"
    delivery.body = dump({"type": kind, "timestamp": timestamps.iso(delivery.created), "data": data})
    return True


def _take_news(problem: Problem) -> bool:
    is_true = problem.count > 0 and problem.state == State.OPEN
    if problem.news == News.RISING and not is_still_rising(problem):
        is_true, problem.rose_at = False, None
    elif problem.news == News.NEW:
        is_true = is_true and problem.is_confirmed
    problem.announced |= is_true
    problem.save(update_fields=["announced", "rose_at"])
    return is_true


def _item(trigger: str, problem: Problem, url: str) -> Json:
    # The title has no values in it. The message may, and would be kept here after its run was deleted.
    return {
        "type": trigger,
        **{key: value for key, value in problem_view(problem).items() if key != "message"},
        "url": url,
    }
