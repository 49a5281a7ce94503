from django import template
from django.conf import settings

from dashboard.operations.heartbeats import worker_is_alive

register = template.Library()


@register.inclusion_tag("operations/worker_warning.html")
def worker_warning() -> dict[str, bool]:
    return {"missing": bool(settings.REDIS_URL) and not worker_is_alive()}
