"""One running VM: connecting to it, saving it, and ending it."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import msgspec

from roost_vm.drivers.microvm.console import Console
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.snapshot import Snapshot
from roost_vm.drivers.microvm.vmm import Shape, Vmm
from roost_vm.drivers.process import Process, describe_exit
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.image import layout
from roost_vm.image.programs import require, run
from roost_vm.link import Pipe
from roost_vm.tasks import first_of

T = TypeVar("T")

LAST_LINES = 60
LAST_WORDS_SECONDS = 2
"""A VMM that is giving up closes its sockets first. Its reason follows on the console."""


class Launch(msgspec.Struct, frozen=True):
    """What a VMM was started as. It may outlive both an upgrade of the program and a change of the machine's size."""

    vmm: str
    shape: Shape


class VmInstance:
    def __init__(
        self,
        vmm: Vmm,
        folder: MachineFolder,
        launch: Launch,
        process: Process,
        console: Console,
        on_off: Callable[[], None],
    ) -> None:
        self._vmm = vmm
        self._folder = folder
        self._launch = launch
        self._process = process
        self._console = console
        self._on_off = on_off
        self._spent = False

    async def connect(self) -> Pipe:
        return await self.watching(self._vmm.connect(self._folder))

    async def watching(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work`, which talks to the VMM. If the VMM ends meanwhile, raise why it did."""
        results: list[T] = []

        async def keep() -> None:
            results.append(await work)

        try:
            with contextlib.closing(work):
                await first_of(keep(), self._process.wait())
        except OSError as error:
            await first_of(asyncio.sleep(LAST_WORDS_SECONDS), self._process.wait())
            if self._process.running:
                raise UnavailableError(f"Talking to {self._vmm.name} failed: {error}") from None
        if not results:
            raise UnavailableError(await self.wait())
        return results[0]

    async def suspend(self) -> None:
        folder, snapshot = self._folder, Snapshot(self._folder)
        await self.watching(self._vmm.save(folder))
        await self._process.stop()
        async with folder.locked():
            try:
                snapshot.take_from_workplace(self._vmm.snapshot_files)
                self._clear()
                for name in set(self._vmm.snapshot_files[1:]) - set(self._vmm.own_files):  # Unused pages are zeros.
                    await run([*require("fallocate"), "--dig-holes", folder.snapshot / name], doing="Saving memory")
                await _to_the_end(snapshot.commit, self._launch.vmm, self._launch.shape)
            except BaseException as error:
                snapshot.drop()
                if isinstance(error, OSError):
                    raise RoostError(f"The snapshot could not be saved: {error}") from None
                raise
        self._spent = True

    async def stop(self, grace_seconds: float = 0) -> None:
        await self._process.stop(grace_seconds)
        if not self._spent:
            self._spent = True
            self._clear()
            Snapshot(self._folder).drop()
            self._on_off()

    async def wait(self) -> str:
        status = await self._process.wait()
        lines = self._console.last_lines()
        for line in lines[-LAST_LINES:]:
            if "Kernel panic" in line or layout.INIT_FAILED in line:
                return f"The machine crashed ({line.split('] ', 1)[-1]}). There is more in {self._folder.console_log}."
        if status == 0:
            return "The machine shut down."
        reason = f": {' '.join(lines[-2:])}" if status and status > 0 and lines else "."
        return f"The machine's {self._vmm.name} process {describe_exit(status)}{reason}"

    def _clear(self) -> None:
        self._console.close()
        self._vmm.clear(self._folder)
        self._folder.clear_workplace()


async def _to_the_end(work: Callable[..., None], *arguments: object) -> None:
    """Run `work` in a thread. Even if cancelled, return only once it has ended, so that nothing races with it."""
    running = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        await asyncio.shield(running)
    finally:
        await asyncio.wait([running])
