"""Tags and filters that every template has."""

import json
from typing import Any

from django import template

from dashboard.links import link
from handoffs.protocol import moments
from handoffs.protocol.values import brief, clean

register = template.Library()
register.simple_tag(link)
register.filter("iso", moments.iso)
register.filter("moment", moments.to_datetime)
register.filter("spell", moments.spell)
register.filter(brief)


@register.filter
def pretty(value: Any) -> str:
    return clean(json.dumps(value, indent=2, ensure_ascii=False))
