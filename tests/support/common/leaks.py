"""Finds what machines under a folder have left behind on the host."""

import asyncio
import contextlib
import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from roost_server.store.reserve import SPARE_FILE
from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.programs import read_stat


def _refers_to(pid, prefixes):
    """Whether a process has its root, working folder, an open file or an argument under the folder."""
    proc = Path("/proc", pid)
    with contextlib.suppress(OSError):
        if any(prefix in (proc / "cmdline").read_text(errors="replace") for prefix in prefixes):
            return True
        for link in (proc / "root", proc / "cwd", *(proc / "fd").iterdir()):
            with contextlib.suppress(OSError):
                if f"{os.readlink(link)}/".startswith(prefixes):
                    return True
    return False


def processes_under(folder):
    """The pids of other processes that use `folder`. Every VMM and sandbox holds its lock or its log there."""
    prefixes = (f"{Path(folder).resolve()}/",)
    pids = (name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid())
    return [int(pid) for pid in pids if _refers_to(pid, prefixes)]


def _driver_files(folder):
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in ("files", "container", "checkpoints")]  # the guest's own
        yield from (Path(parent, name) for name in files)


def find_leaks(folder):
    """Describe each process, socket, mount and cgroup that is left under `folder`."""
    folder = Path(folder).resolve()
    leaks = []
    for pid in processes_under(folder):
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ")
            leaks.append(f"process {pid}: {command[:200]}")
    for path in _driver_files(folder):
        if stat.S_ISSOCK(path.lstat().st_mode):
            leaks.append(f"socket {path}")
        elif path.name == "sandbox.json":
            cgroups = json.loads(path.read_text())["cgroups"]["folders"]
            leaks += [f"cgroup {cgroup}" for cgroup in cgroups if os.path.exists(cgroup)]
    mounts = (line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return leaks + [f"mount {mount}" for mount in mounts if Path(mount).is_relative_to(folder)]


async def _end_frozen_sandboxes(folder):
    for record in folder.glob("*/sandbox.json"):
        await SandboxDriver().drop_snapshot(MachineSpec(record.parent.name, record.parent, 1, 1, 1))


def assert_no_leaks(state_dir):
    """Fail if the machines of a server that has stopped left anything, and end the processes that they left.

    A sandbox that is frozen and on record is what a stop should leave. It is ended first, and must leave nothing.
    """
    folder = Path(state_dir, "machines")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _end_frozen_sandboxes(folder)).result()
    Path(state_dir, SPARE_FILE).unlink(missing_ok=True)  # Over a whole suite, these would fill the disk.
    leaks = find_leaks(folder)
    for pid in processes_under(folder):
        if read_stat(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert not leaks, "The test left behind:\n" + "\n".join(leaks)
