"""The processes of one run of a service: the ports that they listen on, and ending them all."""

import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

from roost_vm.guest.children import Process
from roost_vm.guest.ending import PATIENCE_SECONDS
from roost_vm.guest.ports.listeners import listening_sockets
from roost_vm.programs import Stat, everyone, generations, send

LEADER_SECONDS = 5
"""How long a process has to end its own children in its own order, as a database does."""
KILL_SECONDS = 5
POLL_SECONDS = 0.1


class Tree:
    def __init__(self, keeper: Process) -> None:
        self._keeper = keeper
        self._owned: dict[int, bool] = {}  # By the inode of each listener in the machine.

    def _members(self) -> list[Stat]:
        """If the keeper was killed, its session still shows most of them."""
        if self._keeper.status is None:
            found = [each for generation in generations(self._keeper.pid) for each in generation]
        else:
            found = [each for each in everyone() if each.session == self._keeper.pid]
        return [each for each in found if each.state not in "ZX"]

    def ports(self) -> list[int]:
        listening: dict[int, int] = {}
        for table in ("tcp", "tcp6"):
            with contextlib.suppress(OSError):
                listening.update(listening_sockets(Path(f"/proc/{self._keeper.pid}/net/{table}").read_text()))
        held = self._descriptors() if listening.keys() - self._owned.keys() else set()
        self._owned = {inode: self._owned.get(inode) or f"socket:[{inode}]" in held for inode in listening}
        return sorted({port for inode, port in listening.items() if self._owned[inode]})

    def _descriptors(self) -> set[str]:
        targets = set()
        for member in self._members():
            with contextlib.suppress(OSError):
                for descriptor in os.listdir(f"/proc/{member.pid}/fd"):
                    with contextlib.suppress(OSError):
                        targets.add(os.readlink(f"/proc/{member.pid}/fd/{descriptor}"))
        return targets

    async def end(self) -> None:
        """Each gets one SIGTERM, when its parent has gone or has had its time. What then stays is killed."""
        began, asked = time.monotonic(), set()
        while (waited := time.monotonic() - began) < PATIENCE_SECONDS + KILL_SECONDS:
            members = await asyncio.to_thread(self._members)
            if not members:
                break
            parents = {each.pid for each in members}
            for member in members:
                if waited > PATIENCE_SECONDS:
                    send(member, signal.SIGKILL)
                elif member.pid not in asked and (member.parent not in parents or waited > LEADER_SECONDS):
                    asked.add(member.pid)
                    send(member, signal.SIGTERM)
                    send(member, signal.SIGCONT)
            await asyncio.sleep(POLL_SECONDS)
