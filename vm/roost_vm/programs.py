"""What /proc says of a machine's programs, whether it is read from inside the machine or from its host."""

import contextlib
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

EVENTS_VARIABLE = "ROOST_MEMORY_EVENTS"
"""Names a file whose `oom_kill` line counts the machine's programs that the kernel has killed for memory."""


class Stat(NamedTuple):
    """The part of /proc/PID/stat that roost reads."""

    pid: int
    state: str
    parent: int
    session: int
    foreground: int
    """The process group that has the process's terminal, or -1."""
    start_ticks: int
    resident_pages: int


def read_stat(pid: int) -> Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            # The name comes before these fields, and may hold spaces and brackets.
            fields = file.read().rpartition(b") ")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return Stat(pid, fields[0].decode(), *(int(fields[index]) for index in (1, 3, 5, 19, 21))) if fields else None


def everyone() -> list[Stat]:
    return [stat for name in os.listdir("/proc") if name.isdigit() and (stat := read_stat(int(name)))]


def generations(root: int) -> list[list[Stat]]:
    """The descendants of `root`: its children, then theirs, and so on."""
    children: defaultdict[int, list[Stat]] = defaultdict(list)
    for stat in everyone():
        children[stat.parent].append(stat)
    found = []
    generation = children.pop(root, [])
    while generation:
        found.append(generation)
        generation = [child for parent in generation for child in children.pop(parent.pid, [])]
    return found


def is_running(process: Stat) -> bool:
    """Whether that very process lives, and not another that was given its pid."""
    now = read_stat(process.pid)
    return now is not None and now.start_ticks == process.start_ticks and now.state not in "ZX"


def send(process: Stat, number: int) -> None:
    if is_running(process):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def read_fields(path: str | Path) -> dict[str, list[str]]:
    """A kernel file whose lines each start with a name. One that has gone, as its process may have, is empty."""
    try:
        lines = Path(path).read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {words[0].removesuffix(":"): words[1:] for line in lines if (words := line.split())}


def _arguments(process: Stat) -> list[bytes]:
    try:
        return Path(f"/proc/{process.pid}/cmdline").read_bytes().split(b"\0")[:-1]
    except OSError:
        return []


def is_roosts(process: Stat) -> bool:
    """Whether it is the guest's init, its file helper or the harness, which the user needs for everything else."""
    modules = (b"roost_vm.", b"roost_harness.daemon")
    return any(word.startswith(modules) for word in _arguments(process))


def is_prompt(process: Stat) -> bool:
    """Whether it is a shell that takes its commands from a terminal."""
    program, *rest = _arguments(process) or [b""]
    shell = os.path.basename(program).lstrip(b"-") in (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh")
    return shell and process.foreground != -1 and all(word.startswith(b"-") for word in rest)


def memory_kills(events: str | Path | None) -> int:
    return int(read_fields(events).get("oom_kill", ["0"])[0]) if events else 0
