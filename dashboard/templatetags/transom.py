"""Tags and filters that every template has."""

from django import template

from dashboard.links import link
from handoffs.protocol import moments
from handoffs.protocol.values import brief

register = template.Library()
register.simple_tag(link)
register.filter("iso", moments.iso)
register.filter("moment", moments.to_datetime)
register.filter("spell", moments.spell)
register.filter(brief)
