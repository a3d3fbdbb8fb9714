"""What a process uses."""

import os
import re
from pathlib import Path


def memory_mib(pid, field="VmRSS"):
    """`VmHWM` is the most that it has ever held."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf(
        "SC_CLK_TCK"
    )
