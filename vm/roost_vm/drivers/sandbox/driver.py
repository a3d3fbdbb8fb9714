"""Starts sandboxes, and finds them again."""

import asyncio
import contextlib
import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from roost_vm.drivers.contract import Abilities, MachineSpec, SnapshotError
from roost_vm.drivers.process import Process, Record
from roost_vm.drivers.sandbox.bubblewrap import MEMORY_EVENTS, Bubblewrap, explain_failure, find_program, host_uid
from roost_vm.drivers.sandbox.bytecode import compile_guest_code
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.code import copy_code
from roost_vm.drivers.sandbox.instance import SOCKET_NAME, Boot, Sandbox, clear_away, last_words, record_path
from roost_vm.drivers.sandbox.layout import HOME, Bind, Layout, shared_layout
from roost_vm.errors import ConflictError, RoostError

SOCKET = f"/run/link/{SOCKET_NAME}"
GUEST = ("roost_vm.guest", "--socket", SOCKET, "--home", HOME, "--runtime", "/run/roost", "--capture")
TRIAL = ("platform",)  # Any module that prints a line and ends.
TRIAL_SECONDS = 60
LOCK_SECONDS = 2
LOCK_POLL_SECONDS = 0.01


class SandboxDriver:
    name = "sandbox"
    abilities = Abilities(sleeps=True, snapshots=False, checkpoints=True, isolated=False, sudo=False)

    def __init__(
        self, skills: Path | None = None, cgroups: Cgroups | None = None, guest: Sequence[str] = GUEST
    ) -> None:
        """`skills` appears as /mnt/skills. Machines' cgroups go beneath `cgroups`, by default the server's own.

        `guest` is the module that runs as PID 1, with its arguments.
        """
        self._guest = guest
        self._skills = skills
        self._cgroups = Cgroups.own() if cgroups is None else cgroups
        self._layout = shared_layout()
        self._bubblewrap: Bubblewrap | None = None
        self._code = ""

    async def prepare(self) -> None:
        if self._bubblewrap:
            return
        program = find_program()
        usage = await asyncio.to_thread(subprocess.run, [program, "--help"], capture_output=True)
        bubblewrap = Bubblewrap(program, sized_tmpfs=b"--size" in usage.stdout)
        self._cgroups.enable_controllers()
        self._code = await asyncio.to_thread(compile_guest_code)
        await self._try_out(bubblewrap)
        self._bubblewrap = bubblewrap

    async def _try_out(self, bubblewrap: Bubblewrap) -> None:
        with tempfile.TemporaryDirectory(prefix="roost-") as name, Path(name, "log").open("wb") as log:
            process = bubblewrap.spawn(
                self._layout,
                TRIAL,
                uid=host_uid("trial"),
                scratch_bytes=1 << 20,
                lock=log.fileno(),
                output=log.fileno(),
                record=Path(name, "pid"),
            )
            try:
                await process.stop(TRIAL_SECONDS)
            finally:
                await process.stop()
            if await process.wait() != 0:
                raise RoostError(explain_failure(last_words(Path(log.name))))

    async def limits(self) -> list[str]:
        """Which of cpu, memory and pids this host lets roost limit."""
        trial = self._cgroups.child(f"roost-trial-{secrets.token_hex(4)}")
        trial.create(vcpus=1, memory_mib=64)
        try:
            return trial.limits
        finally:
            await trial.remove()

    async def start(self, spec: MachineSpec) -> Sandbox:
        await self.prepare()
        assert self._bubblewrap
        await self.drop_snapshot(spec)
        spec.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        uid = host_uid(spec.id)
        (spec.folder / "sandbox.lock").touch(0o600)
        with (spec.folder / "sandbox.lock").open("rb") as lock:
            await _take(lock.fileno())
            await clear_away(spec.folder)
            layout = await asyncio.to_thread(self._lay_out, spec, uid)
            boot = Boot(self._code, self._cgroups.child(f"roost-{spec.id}-{secrets.token_hex(4)}"))
            boot.save(spec.folder)
            boot.cgroups.create(spec.vcpus, spec.memory_mib)
            if events := boot.cgroups.memory_events:
                layout.binds.append(Bind(events, MEMORY_EVENTS))
            with (spec.folder / "sandbox.log").open("wb") as log:
                process = self._bubblewrap.spawn(
                    layout,
                    self._guest,
                    uid=uid,
                    scratch_bytes=spec.memory_mib << 19,
                    lock=lock.fileno(),
                    output=log.fileno(),
                    record=record_path(spec.folder),
                    cgroups=boot.cgroups.paths,
                    max_file_bytes=spec.disk_gib << 30,
                )
        return Sandbox(spec.folder, process, boot)

    def _lay_out(self, spec: MachineSpec, uid: int | None) -> Layout:
        disk = self.disk_path(spec)
        if not disk.exists():
            draft = spec.folder / "files.new"
            shutil.rmtree(draft, ignore_errors=True)
            (draft / "home").mkdir(parents=True)
            with contextlib.suppress(OSError):
                shutil.copytree("/etc/skel", draft / "home", dirs_exist_ok=True)
            draft.rename(disk)
        link = spec.folder / "link"
        if link.exists() and (not os.access(link, os.R_OK) or os.listdir(link)):  # It would be in the socket's way.
            subprocess.run(["chmod", "-R", "u+rwX", link], capture_output=True)
            subprocess.run(["rm", "-rf", link], capture_output=True)
        own = {HOME: disk / "home", "/memory": disk / "memory", "/run/link": link}
        for folder in own.values():
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
            if uid is not None and folder.stat().st_uid != uid:  # New, or restored from a backup.
                subprocess.run(["chown", "-hRP", f"{uid}:{uid}", folder], check=True)
        binds = [Bind(source, target, writable=True) for target, source in own.items()]
        if self._skills and self._skills.is_dir():
            binds.append(Bind(self._skills, "/mnt/skills"))
        return msgspec.structs.replace(
            self._layout, binds=[*copy_code(self._layout.binds, spec.folder / "code"), *binds]
        )

    async def _adopt(self, spec: MachineSpec) -> Sandbox | None:
        process = Process.adopt(record_path(spec.folder))
        if process is None:
            await clear_away(spec.folder)
            return None
        return Sandbox(spec.folder, process, Boot.load(spec.folder) or Boot("", Cgroups()))

    async def resume(self, spec: MachineSpec) -> Sandbox:
        sandbox = await self._adopt(spec)
        if sandbox is None:
            raise SnapshotError("The frozen sandbox was ended from outside, or the host restarted.")
        sandbox.limit(spec)
        sandbox.thaw()
        return sandbox

    async def find(self, spec: MachineSpec) -> Sandbox | None:
        sandbox = None if self.is_suspended(spec) else await self._adopt(spec)
        if sandbox:
            sandbox.limit(spec)
        return sandbox

    def is_suspended(self, spec: MachineSpec) -> bool:
        boot, record = Boot.load(spec.folder), Record.load(record_path(spec.folder))
        return bool(boot and boot.frozen and record and record.running)

    def resident_mib(self, spec: MachineSpec) -> int:
        boot = Boot.load(spec.folder)
        return min(boot.resident_mib, spec.memory_mib) if boot and boot.frozen else 0

    async def drop_snapshot(self, spec: MachineSpec) -> None:
        boot = Boot.load(spec.folder)
        if boot and boot.frozen and (sandbox := await self._adopt(spec)):
            await sandbox.stop()

    def is_outdated(self, spec: MachineSpec) -> bool:
        boot = Boot.load(spec.folder)
        return bool(boot and self._code and boot.code != self._code)

    def disk_path(self, spec: MachineSpec) -> Path:
        return spec.folder / "files"


async def _take(lock: int) -> None:
    """Take a machine's lock, allowing a sandbox that was just killed the time to end."""
    for _ in range(int(LOCK_SECONDS / LOCK_POLL_SECONDS)):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await asyncio.sleep(LOCK_POLL_SECONDS)
    raise ConflictError("This machine's disk is in use by another sandbox: stop the other roost server first.")
