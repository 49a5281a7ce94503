"""Tags and filters that every template has."""

import shlex
import shutil
import sys
from pathlib import Path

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


@register.simple_tag
def transom_command() -> str:
    """What to type in the folder where the server was started. `make run` does not put the command on PATH."""
    script, here = Path(sys.executable).with_name("transom"), Path.cwd()
    if shutil.which("transom") != str(script) and script.is_relative_to(here) and script.exists():
        return shlex.quote(str(script.relative_to(here)))
    return "transom"
