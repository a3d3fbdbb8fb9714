"""Starts sandboxes."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from roost_vm.drivers.contract import Abilities, MachineSpec
from roost_vm.drivers.sandbox.bubblewrap import MEMORY_EVENTS, Bubblewrap, explain_failure, find_program, host_uid
from roost_vm.drivers.sandbox.bytecode import compile_guest_code
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.code import copy_code
from roost_vm.drivers.sandbox.instance import SOCKET_NAME, Sandbox, last_words, log_path, record_path
from roost_vm.drivers.sandbox.layout import HOME, Bind, Layout, shared_layout
from roost_vm.drivers.sandbox.shared_kernel import SharedKernelDriver
from roost_vm.errors import RoostError

SOCKET = f"/run/link/{SOCKET_NAME}"
GUEST = ("roost_vm.guest", "--sandbox", "--socket", SOCKET, "--home", HOME, "--runtime", "/run/roost", "--capture")
TRIAL = ("platform",)  # Any module that prints a line and ends.
TRIAL_SECONDS = 60


class SandboxDriver(SharedKernelDriver):
    name = "sandbox"
    abilities = Abilities(sleeps=True, snapshots=False, checkpoints=True, isolated=False, sudo=False)

    def __init__(
        self, skills: Path | None = None, cgroups: Cgroups | None = None, guest: Sequence[str] = GUEST
    ) -> None:
        """`skills` appears as /mnt/skills. `guest` is the module that runs as PID 1, with its arguments."""
        super().__init__(cgroups)
        self._guest = guest
        self._skills = skills
        self._layout = shared_layout()
        self._bubblewrap: Bubblewrap | None = None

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

    async def start(self, spec: MachineSpec) -> Sandbox:
        await self.prepare()
        assert self._bubblewrap
        uid = host_uid(spec.id)
        async with self._claimed(spec) as lock:
            layout = await asyncio.to_thread(self._lay_out, spec, uid)
            boot = self._begin_boot(spec)
            if events := boot.cgroups.memory_events:
                layout.binds.append(Bind(events, MEMORY_EVENTS))
            with log_path(spec.folder).open("wb") as log:
                process = self._bubblewrap.spawn(
                    layout,
                    self._guest,
                    uid=uid,
                    scratch_bytes=spec.memory_mib << 19,
                    lock=lock,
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

    def disk_path(self, spec: MachineSpec) -> Path:
        return spec.folder / "files"
