"""Tags and filters that every template has."""

from django import template

from dashboard.links import link
from handoffs.protocol import timestamps
from handoffs.protocol.json_values import brief
from rooms.short_names import both_ends

register = template.Library()
register.simple_tag(link)
register.filter("iso", timestamps.iso)
register.filter("moment", timestamps.to_datetime)
register.filter("format_duration", timestamps.format_duration)
register.filter(brief)
register.filter("both_ends", lambda name, width: both_ends(brief(name), width))
