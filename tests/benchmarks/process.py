"""What Linux says of a server's process."""

import os
import re
from pathlib import Path


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def process_status(server, name):
    """A number in its status, such as `Threads`, or `VmRSS` in kilobytes."""
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
