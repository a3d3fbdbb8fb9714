"""Finding and running the host's programs that images and VMs need."""

import asyncio
import collections
import contextlib
import os
import shutil
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

from roost_vm.errors import RoostError
from roost_vm.tasks import within

PACKAGES = {
    "mke2fs": "e2fsprogs",
    "fallocate": "util-linux",
    "unshare": "util-linux",
    "cp": "coreutils",
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-system-aarch64": "qemu-system-arm",
}
"""The Debian package of each program whose package has another name."""
LINES_KEPT = 40
CLEAN_UP_SECONDS = 20
COMPLAINTS = ("E: ", "ERROR", "Err:", "dpkg: error")


def _search_path() -> str:
    """Debian leaves sbin out of an ordinary user's PATH."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def which(program: str) -> str | None:
    return shutil.which(program, path=_search_path())


def require(*programs: str) -> list[str]:
    """Return the programs' paths, or raise one sentence that names all the missing ones and the fix."""
    paths = {program: which(program) for program in programs}
    if missing := [program for program, path in paths.items() if path is None]:
        packages = " ".join(dict.fromkeys(PACKAGES.get(program, program) for program in missing))
        raise RoostError(f"VMs need {', '.join(missing)}, not found here: run `sudo apt-get install {packages}`.")
    return [path for path in paths.values() if path]


async def run(
    argv: Sequence[str | Path],
    *,
    doing: str,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    """Run a program to its end. If it fails, the error says what it was `doing` and quotes its complaint."""
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={**os.environ, "PATH": _search_path(), "LC_ALL": "C.UTF-8", **(env or {})},
            start_new_session=True,
            limit=16 * 1024 * 1024,
        )
    except OSError as error:
        raise RoostError(f"{doing} failed: cannot run {argv[0]}: {error.strerror}.") from None
    assert process.stdout is not None
    last: collections.deque[str] = collections.deque(maxlen=LINES_KEPT)
    try:
        async for raw in process.stdout:
            if line := raw.decode(errors="replace").strip():
                last.append(line)
                on_line(line)
        status = await process.wait()
    except BaseException:
        await _end(process)
        raise
    if status:
        raise RoostError(f"{doing} failed: {_complaint(list(last)) or f'status {status}'}")


def _complaint(lines: list[str]) -> str:
    first = next((index for index, line in enumerate(lines) if line.startswith(COMPLAINTS)), len(lines))
    return " | ".join(lines[max(0, first - 2) : first + 2])[:700]


async def _end(process: asyncio.subprocess.Process) -> None:
    """Ask first, since mmdebstrap has mounts and a folder to clear away."""
    with contextlib.suppress(ProcessLookupError, PermissionError, TimeoutError):
        os.killpg(process.pid, signal.SIGTERM)
        await within(process.communicate(), CLEAN_UP_SECONDS)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


async def output_of(*argv: str | Path) -> str:
    lines: list[str] = []
    await run(argv, doing=f"Running {argv[0]}", on_line=lines.append)
    return "\n".join(lines)


async def together(*work: Coroutine[Any, Any, Any]) -> list[Any]:
    """The first failure cancels the rest and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
