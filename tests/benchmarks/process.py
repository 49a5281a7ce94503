"""What Linux says of a server's process."""

import os
import re
from contextlib import suppress
from pathlib import Path


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children(pid):
    """Those that any of its threads started."""
    stats = {each.parent.name: _text(each) for each in Path("/proc").glob("[0-9]*/stat")}
    return [int(child) for child, stat in stats.items() if stat.rpartition(")")[2].split()[1:2] == [str(pid)]]


def _text(path):
    with suppress(OSError):
        return path.read_text()
    return ""


def process_status(server, name):
    """A number in its status, such as `Threads`, or `VmRSS` in kilobytes."""
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
