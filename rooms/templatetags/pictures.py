"""Filters for the templates that draw a run."""

from hashlib import blake2s

from django import template

from rooms import durations
from rooms.scene import Tone

register = template.Library()
register.filter("stopwatch", durations.stopwatch)
register.filter("roughly", durations.roughly)


@register.filter
def anchor(name: str | None) -> str:
    """Stands for any name in an element's id."""
    return blake2s(repr(name).encode(), digest_size=6).hexdigest()


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.simple_tag
def tones() -> list[Tone]:
    return list(Tone)
