"""Settings, Notifications: the rules, and what became of each message."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.db.models import Case, When
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.accounts import audit
from dashboard.accounts.access import Viewer, project_page, render_page
from dashboard.accounts.edit_form import saving
from dashboard.accounts.views import shown_once
from dashboard.links import link, public_url
from dashboard.live.feeds import live_page, live_url
from dashboard.notifications.forms import RuleForm
from dashboard.notifications.jobs import address
from handoffs import wakeups
from handoffs.models import Role
from handoffs.notifications import channels, deliveries, failures, wording
from handoffs.notifications.models import Channel, Delivery, Rule, Trigger
from handoffs.store import sql

_SHOWN = 50
_TAB = {"section": "settings", "tab": "notifications"}
_FORM_METHODS = ["GET", "HEAD", "POST"]


@project_page(Role.ADMIN)
@require_http_methods(_FORM_METHODS)
def notifications(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    ticked = (Trigger.RAISED, Trigger.EXPIRING, Trigger.NEW_PROBLEM, Trigger.RETURNED, Trigger.RISING)
    blank = Rule(project=viewer.project, channel=Channel.APPRISE, triggers=" ".join(ticked))
    form = RuleForm(blank, request.POST if request.method == "POST" else None)
    if form.is_valid():
        with transaction.atomic():
            rule = form.save()
            _note(viewer, "added rule", rule)
        return _show_secret(request, viewer, rule) if rule.secret else _back(viewer)
    frame = {
        "form": form,
        "live_url": live_url(viewer, "notifications"),
        "guessed_url": None if settings.TRANSOM_URL else public_url(),
    }
    context = _TAB | frame | _status(viewer)
    return render_page(request, viewer, "notifications/rules.html", context, 422 if form.is_bound else 200)


@live_page("notifications", topics=lambda viewer, _: [deliveries.topic(viewer.project.pk)], role=Role.ADMIN)
def _live(viewer: Viewer, query: QueryDict) -> str:
    context = _status(viewer) | {"oob": True}
    return "".join(render_to_string(f"notifications/{part}.html", context) for part in ("list", "deliveries"))


@project_page(Role.ADMIN)
@require_http_methods(_FORM_METHODS)
def edit_rule(request: HttpRequest, viewer: Viewer, rule_id: int) -> HttpResponse:
    with saving(request, viewer.project):
        rule = get_object_or_404(viewer.project.notification_rules, pk=rule_id)
        form = RuleForm(rule, request.POST if request.method == "POST" else None)
        if form.is_valid():
            _note(viewer, "changed rule", form.save(), "\nIts URL was replaced." if form.cleaned_data["url"] else "")
            if form.cleaned_data["url"]:
                deliveries.retry_now(rule.deliveries.exclude(topic="test"))
    if form.is_valid():
        return _back(viewer)
    context = _TAB | {"form": form, "rule": rule}
    if not form.is_bound and shown_once.carried(request) == rule.secret:
        return shown_once.forget(request, render_page(request, viewer, "notifications/secret.html", context))
    return render_page(request, viewer, "notifications/rule.html", context, 422 if form.is_bound else 200)


@project_page(Role.ADMIN)
@require_POST
def act_on_rule(request: HttpRequest, viewer: Viewer, rule_id: int) -> HttpResponse:
    rule, action = get_object_or_404(viewer.project.notification_rules, pk=rule_id), request.POST.get("action")
    if action == "test":
        if error := deliveries.send_test(rule, address("inbox", viewer.project.name)).error:
            messages.error(request, f"The test did not reach {rule.name}. {error}")
        else:
            messages.success(request, f"A test was sent to {rule.name}.")
        return _back(viewer)
    with transaction.atomic():
        if action in ("pause", "resume"):
            rule.enabled, rule.failing = action == "resume", False
            rule.save(update_fields=["enabled", "failing"])
            if rule.enabled:
                deliveries.retry_now(rule.deliveries.exclude(topic="test"))
            _note(viewer, f"{action}d rule", rule)
        elif action == "replace-secret" and rule.secret:
            rule.secret = channels.new_secret()
            rule.save(update_fields=["secret"])
            _note(viewer, "changed rule", rule, "\nIts signing secret was replaced.")
        elif action == "remove":
            # A commit that has read the rule must not find it gone when it writes a notice.
            sql.lock_project(viewer.project.pk)
            _note(viewer, "removed rule", rule)
            rule.delete()
        else:
            raise Http404
    return _show_secret(request, viewer, rule) if action == "replace-secret" else _back(viewer)


@project_page(Role.ADMIN)
@require_POST
def retry(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    count = deliveries.retry_now(failures.stuck(viewer.project.pk))
    messages.success(request, f"Trying {count:,} again now.")
    return _back(viewer)


def _status(viewer: Viewer) -> dict[str, Any]:
    ours = Delivery.objects.filter(rule__project=viewer.project).select_related("rule")
    troubled = failures.stuck(viewer.project.pk)
    troubled_first = Case(When(pk__in=troubled.values("pk"), then=0), default=1)
    return {
        "project": viewer.project,
        "rules": viewer.project.notification_rules.order_by("name"),
        "failing": viewer.project.notification_rules.filter(failing=True),
        "troubled": troubled.count(),
        "deliveries": [
            (each, wording.summary(each.message)) for each in ours.order_by(troubled_first, "-created", "-pk")[:_SHOWN]
        ],
    }


def _note(viewer: Viewer, action: str, rule: Rule, more: str = "") -> None:
    detail = f"To: {rule.destination}\nWhen: {', '.join(rule.trigger_labels)}{more}"
    audit.note(viewer.project, viewer.user.username, action, rule.name, detail)


def _show_secret(request: HttpRequest, viewer: Viewer, rule: Rule) -> HttpResponse:
    return shown_once.redirect_with(request, link("notification-rule", viewer.project.name, rule.pk), rule.secret)


def _back(viewer: Viewer) -> HttpResponse:
    wakeups.announce([deliveries.topic(viewer.project.pk), wakeups.inbox_topic(viewer.project.pk)])
    return HttpResponseRedirect(link("notifications", viewer.project.name), status=303)
