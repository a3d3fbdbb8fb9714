"""One running sandbox, and the files by which a later server finds it."""

import asyncio
import contextlib
import os
import shutil
import signal
import stat
from pathlib import Path
from typing import Self

import msgspec

from roost_vm.drivers.contract import MachineSpec
from roost_vm.drivers.process import Process, describe_exit
from roost_vm.drivers.sandbox import freezer, usage
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.errors import UnavailableError
from roost_vm.link.pipe import Pipe, SocketPipe
from roost_vm.programs import Stat, generations, is_prompt, is_roosts, memory_kills
from roost_vm.tasks import within

SOCKET_NAME = "guest.sock"
CONNECT_POLL_SECONDS = 0.005
FREEZE_SECONDS = 20
LOG_TAIL_BYTES = 300
PAGES_PER_MIB = (1 << 20) // os.sysconf("SC_PAGE_SIZE")


class Boot(msgspec.Struct):
    """What is known of the sandbox that runs now."""

    code: str
    """Identifies the version of roost that it started with."""
    cgroups: Cgroups
    frozen: bool = False
    stopped: list[int] = []
    """The processes that were stopped by a signal, where there is no cgroup freezer."""
    paused: list[int] = []
    """The processes that were stopped because the sandbox is over a limit."""
    resident_mib: int = 0
    layers: list[str] = []
    """The unpacked parts of an image that a container has mounted."""
    version: int = 1

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return msgspec.json.decode((folder / "sandbox.json").read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def save(self, folder: Path) -> None:
        (folder / "sandbox.new").write_bytes(msgspec.json.encode(self))
        (folder / "sandbox.new").replace(folder / "sandbox.json")


def record_path(folder: Path) -> Path:
    return folder / "sandbox.pid"


def log_path(folder: Path) -> Path:
    return folder / "sandbox.log"


def last_words(log: Path) -> str:
    """The last line of a sandbox's output, which the guest may have written, made safe to show."""
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
        line = file.read(LOG_TAIL_BYTES).decode(errors="replace").strip().rpartition("\n")[2]
        return "".join(filter(str.isprintable, line))
    return ""


async def clear_away(folder: Path) -> None:
    """Remove what a sandbox that has ended leaves behind."""
    if boot := Boot.load(folder):
        await boot.cgroups.remove()
    with contextlib.suppress(OSError):
        (folder / "link" / SOCKET_NAME).unlink()
    (folder / "sandbox.json").unlink(missing_ok=True)
    await asyncio.to_thread(shutil.rmtree, folder / "code", ignore_errors=True)


class Sandbox:
    """`process` is bubblewrap, whose only child is the guest's init."""

    noun = "sandbox"
    in_memory = "/tmp and /dev/shm"

    def __init__(self, folder: Path, process: Process, boot: Boot) -> None:
        self._folder = folder
        self._process = process
        self._boot = boot
        self._stopped = False
        self._init: int | None = None

    async def connect(self) -> Pipe:
        while self._process.running:
            with contextlib.suppress(OSError):
                return await self._connect_once()
            await asyncio.sleep(CONNECT_POLL_SECONDS)
        raise UnavailableError(await self.wait())

    async def _connect_once(self) -> Pipe:
        # The guest can put a symbolic link here, to a socket of the host's. A descriptor pins what was checked,
        # and its name fits in a socket address however long the real path is.
        descriptor = os.open(self._folder / "link" / SOCKET_NAME, os.O_PATH | os.O_NOFOLLOW)
        try:
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                raise ConnectionRefusedError
            return SocketPipe(*await asyncio.open_unix_connection(f"/proc/self/fd/{descriptor}"))
        finally:
            os.close(descriptor)

    async def suspend(self) -> None:
        if not self._process.running:
            raise UnavailableError(await self.wait())
        pages = sum(each.resident_pages for generation in generations(self._process.pid) for each in generation)
        self._boot.frozen, self._boot.resident_mib = True, pages // PAGES_PER_MIB + 1
        self._boot.save(self._folder)
        try:
            async with asyncio.timeout(FREEZE_SECONDS):
                if self._boot.cgroups.can_freeze(self._process.pid):
                    await self._boot.cgroups.freeze()
                else:
                    await freezer.freeze(self._process.pid, self._remember_stopped)
        except TimeoutError:
            raise UnavailableError(f"The {self.noun} did not freeze within {FREEZE_SECONDS} s.") from None

    def _remember_stopped(self, pids: list[int]) -> None:
        self._boot.stopped = pids
        self._boot.save(self._folder)

    def limit(self, spec: MachineSpec) -> None:
        """Set the limits again. Before version 254, systemd's unit must take them away whenever the server ends."""
        self._boot.cgroups.create(spec.vcpus, spec.memory_mib)

    def thaw(self) -> None:
        self._boot.cgroups.thaw()
        if self._boot.stopped:
            freezer.thaw(self._process.pid, self._boot.stopped)
        self._boot.frozen, self._boot.stopped = False, []
        self._boot.save(self._folder)

    def _root(self) -> Path:
        """The sandbox's root folder, as its init sees it."""
        self._init = self._init or next((first[0].pid for first in generations(self._process.pid)), None)
        return Path(f"/proc/{self._init}/root")

    async def disk_bytes(self) -> int:
        writable = [self._folder / name for name in ("files", "link", "sandbox.log")]
        return await asyncio.to_thread(lambda: usage.disk_bytes(self._root(), writable))

    async def memory_bytes(self) -> int | None:
        if self._boot.cgroups.holds_memory_of(self._process.pid):
            return None
        return await asyncio.to_thread(self._measure_memory)

    def _measure_memory(self) -> int:
        return usage.memory_bytes(self._root())

    @property
    def paused(self) -> bool:
        return bool(self._boot.paused)

    async def pause(self) -> None:
        earlier = self._boot.paused

        def remember(pids: list[int]) -> None:
            self._boot.paused = earlier + pids
            with contextlib.suppress(OSError):  # On a full disk, it matters more that they stop.
                self._boot.save(self._folder)

        def is_needed(process: Stat) -> bool:
            waits_for_input = is_prompt(process) and process.foreground == process.pid
            return process.parent == self._process.pid or is_roosts(process) or waits_for_input

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FREEZE_SECONDS):
                await freezer.freeze(self._process.pid, remember, is_needed)

    def carry_on(self) -> None:
        freezer.thaw(self._process.pid, self._boot.paused)
        self._boot.paused = []
        self._boot.save(self._folder)

    async def stop(self, grace_seconds: float = 0) -> None:
        if self._stopped:
            return
        if grace_seconds:
            with contextlib.suppress(TimeoutError):
                await within(self._process.wait(), grace_seconds)
        # Init's end comes only after that of every other process, so it is the one to wait for.
        family = generations(self._process.pid) if self._process.running else []
        for child in family[0] if family else []:
            with contextlib.suppress(ProcessLookupError):
                await Process(child.pid).stop()
        if self._process.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # An init that bubblewrap has only now forked, too.
        await self._process.stop()
        await clear_away(self._folder)
        self._stopped = True

    async def wait(self) -> str:
        status = await self._process.wait()
        if status is not None and status > 128:  # bubblewrap reports init's signal as a shell would.
            status = 128 - status if status - 128 in signal.valid_signals() else status
        if status == -signal.SIGKILL and memory_kills(self._boot.cgroups.memory_events):
            return f"The {self.noun} was killed, after it had run out of memory. Files in {self.in_memory} count too."
        words = last_words(log_path(self._folder)) if status and status > 0 else ""
        return f"The {self.noun} {describe_exit(status)}" + (f": {words}" if words else ".")
