"""One running container: a sandbox in all but how it is measured."""

import asyncio
import os
import subprocess
from pathlib import Path

from roost_vm.drivers.container import ids
from roost_vm.drivers.container.layers import DISK_NAME
from roost_vm.drivers.sandbox import usage
from roost_vm.drivers.sandbox.instance import Sandbox, log_path


class Container(Sandbox):
    """`process` is the launcher."""

    noun = "container"
    in_memory = "/dev/shm"

    def _root(self) -> Path:
        """The launcher's, since root in the container can change that of init."""
        return Path(f"/proc/{self._process.pid}/root")

    async def disk_bytes(self) -> int:
        return await asyncio.to_thread(self._measure_disk)

    def _measure_disk(self) -> int:
        named = usage.allocated_bytes([self._folder / DISK_NAME, log_path(self._folder)], ids.as_keeper())
        return named + self._nameless_bytes(self._root(), self._root().stat().st_dev)

    def _measure_memory(self) -> int:
        return usage.memory_bytes(self._root(), ("run",), self._nameless_bytes)

    def _nameless_bytes(self, root: Path, device: int) -> int:
        """A server that is not root can list the descriptors of a container's programs only from its namespace."""
        if os.geteuid() == 0:
            return usage.nameless_bytes(root, device)
        folders = [f"{process}/fd" for process in usage.processes(root)]
        search = ["find", "-L", *folders, "-maxdepth", "1", "-type", "f", "-links", "0", "-printf", r"%D %i %b\n"]
        command = ["nsenter", "--user", f"--target={self._process.pid}", *search]
        found = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, cwd="/").stdout
        files = [[int(number) for number in line.split()] for line in set(found.splitlines())]
        return sum(blocks * usage.BLOCK_BYTES for on, _, blocks in files if on == device)
