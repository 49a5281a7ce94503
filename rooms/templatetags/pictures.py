"""Filters for the templates that draw a run."""

from hashlib import blake2s

from django import template
from django.utils.html import format_html

from handoffs.protocol import timestamps
from handoffs.protocol.packets import Finding
from rooms import runbooks
from rooms.durations import stopwatch
from rooms.scene import Handoff, Scene, Tone

register = template.Library()
register.filter("markdown", runbooks.markdown)


@register.filter
def anchor(name: str | None) -> str:
    """Stands for any name in an element's id."""
    return blake2s(repr(name).encode(), digest_size=6).hexdigest()


@register.filter
def place_in(seconds: float, scene: Scene) -> str:
    return scene.place(seconds)


@register.filter
def short_in(name: str, scene: Scene) -> str:
    """Two such names fit on a line beside the plan."""
    return scene.short(name, 15)


@register.filter
def length_in(seconds: float, scene: Scene) -> str:
    return scene.length(seconds)


@register.filter
def counting_in(age: float | None, scene: Scene) -> str:
    """An age, which goes on counting while the scene is live."""
    if age is None or scene.steps:
        return ""
    if not scene.live:
        return format_html('<time class="age">{}</time>', stopwatch(age))
    began = timestamps.iso(scene.origin + round((scene.present - age) * timestamps.SECOND))
    return format_html('<time class="age" datetime="{}" data-format="age">{}</time>', began, stopwatch(age))


@register.simple_tag
def age_of(moment: int, handoff: Handoff, scene: Scene) -> str:
    return counting_in(scene.age(scene.seconds(moment), handoff), scene)


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


@register.simple_tag
def tones() -> list[Tone]:
    return list(Tone)


@register.filter
def words(code: str) -> str:
    return code.replace("_", " ").lower()


@register.filter
def explained(finding: Finding) -> str:
    """A finding's message, with the field at fault set as code."""
    if finding.path and finding.message.startswith(finding.path):
        return format_html("<code>{}</code>{}", finding.path, finding.message.removeprefix(finding.path))
    return with_code(finding.message)


@register.filter
def with_code(message: str) -> str:
    """A message that opens with a field's name in backticks, with that set as code."""
    name, closed, rest = message[1:].partition("`")
    return format_html("<code>{}</code>{}", name, rest) if message.startswith("`") and closed else message


@register.filter
def milliseconds(length: float) -> str:
    return timestamps.format_duration(int(length * timestamps.MILLISECOND))
