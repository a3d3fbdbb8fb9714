"""A sandbox's cgroups: its limits and its freezer, as far as the host allows.

They are made only beneath the server's own cgroups, so whatever limits the server also limits its machines.
"""

import asyncio
import contextlib
import errno
import os
from pathlib import Path
from typing import Self

import msgspec

CONTROLLERS = ("cpu", "memory", "pids")
SERVER_LEAF = "roost-server"
MAX_TASKS = 4096
CPU_PERIOD_MICROSECONDS = 100_000
POLL_SECONDS = 0.002
EMPTY_SECONDS = 5


class Cgroups(msgspec.Struct, frozen=True):
    """One cgroup in each hierarchy that is used: the unified one, and on older hosts one for each controller."""

    folders: tuple[str, ...] = ()

    @classmethod
    def own(cls, proc: Path = Path("/proc/self")) -> Self:
        """The cgroups of this process in which it may create others."""
        places = dict(line.split(":", 2)[1:] for line in (proc / "cgroup").read_text().splitlines())
        folders = []
        for line in (proc / "mountinfo").read_text().splitlines():
            fields = line.split()
            root, mount, kind, options = fields[3], fields[4], fields[-3], set(fields[-1].split(","))
            for names, place in places.items():
                legacy = kind == "cgroup" and bool(options & set(names.split(",")) & set(CONTROLLERS))
                if (legacy or (kind == "cgroup2" and not names)) and Path(place).is_relative_to(root):
                    folder = Path(mount, Path(place).relative_to(root))
                    folders.append(str(folder.parent if folder.name == SERVER_LEAF else folder))
        return cls(tuple(folder for folder in dict.fromkeys(folders) if os.access(folder, os.W_OK)))

    def _files(self, name: str) -> list[Path]:
        return [path for folder in self.folders if (path := Path(folder, name)).exists()]

    def _set(self, name: str, value: object) -> None:
        for path in self._files(name):
            with contextlib.suppress(OSError):  # Version 1 refuses a CPU share above the parent's, which then applies.
                path.write_text(str(value))

    def enable_controllers(self) -> None:
        """Hand controllers down. A unified cgroup can only while it has no process, so ours move to a leaf."""
        for control in self._files("cgroup.subtree_control"):
            folder = control.parent
            offered = [name for name in (folder / "cgroup.controllers").read_text().split() if name in CONTROLLERS]
            with contextlib.suppress(OSError):
                members = (folder / "cgroup.procs").read_text().split()
                if offered and (members == [str(os.getpid())] or _is_delegated(folder)):
                    (folder / SERVER_LEAF).mkdir(exist_ok=True)
                    for pid in members:
                        (folder / SERVER_LEAF / "cgroup.procs").write_text(pid)
                if offered and (not (folder / "cgroup.procs").read_text() or not (folder / "cgroup.type").exists()):
                    control.write_text(" ".join(f"+{name}" for name in offered))

    def child(self, name: str) -> "Cgroups":
        return Cgroups(tuple(f"{folder}/{name}" for folder in self.folders))

    def create(self, vcpus: int, memory_mib: int) -> None:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                os.mkdir(folder)
        self._set("pids.max", MAX_TASKS)
        self._set("memory.max", memory_mib << 20)
        self._set("memory.limit_in_bytes", memory_mib << 20)
        self._set("memory.swap.max", 0)
        self._set("memory.memsw.limit_in_bytes", memory_mib << 20)
        self._set("cpu.max", f"{vcpus * CPU_PERIOD_MICROSECONDS} {CPU_PERIOD_MICROSECONDS}")
        self._set("cpu.cfs_quota_us", vcpus * CPU_PERIOD_MICROSECONDS)

    @property
    def paths(self) -> list[Path]:
        return [path.parent for path in self._files("cgroup.procs")]

    @property
    def limits(self) -> list[str]:
        """Which of `CONTROLLERS` apply here."""
        names = {"cpu": ("cpu.max", "cpu.cfs_quota_us"), "memory": ("memory.max", "memory.limit_in_bytes")}
        return [each for each in CONTROLLERS if any(map(self._files, names.get(each, ("pids.max",))))]

    def can_freeze(self, pid: int) -> bool:
        return self._governs("cgroup.freeze", pid)

    def holds_memory_of(self, pid: int) -> bool:
        return self._governs("memory.max", pid) or self._governs("memory.limit_in_bytes", pid)

    def _governs(self, control: str, pid: int) -> bool:
        return any(str(pid) in path.with_name("cgroup.procs").read_text().split() for path in self._files(control))

    @property
    def memory_events(self) -> Path | None:
        """The file that counts the programs killed for memory."""
        return next(iter(self._files("memory.events") + self._files("memory.oom_control")), None)

    async def freeze(self) -> None:
        """Return once every process is frozen. The caller sets the time limit."""
        self._set("cgroup.freeze", 1)
        while not all("frozen 1" in events.read_text() for events in self._files("cgroup.events")):
            await asyncio.sleep(POLL_SECONDS)

    def thaw(self) -> None:
        self._set("cgroup.freeze", 0)

    async def remove(self) -> None:
        self._set("cgroup.kill", 1)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(EMPTY_SECONDS):
                for folder in self.folders:
                    while _is_busy_when_removed(folder):
                        await asyncio.sleep(POLL_SECONDS)


def _is_busy_when_removed(folder: str) -> bool:
    try:
        os.rmdir(folder)
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


def _is_delegated(folder: Path) -> bool:
    """Whether systemd gave this cgroup to the service in it (`Delegate=yes`)."""
    return not {"user.delegate", "trusted.delegate"}.isdisjoint(os.listxattr(folder))
