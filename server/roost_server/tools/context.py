"""What an action is told about its caller, and what it may do in the caller's machine."""

import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from roost_server.egress.egress import Egress
from roost_server.files import transfers
from roost_server.machines.machine import Machine
from roost_vm.errors import TooLargeError
from roost_vm.link.messages.files import Existing, Found, ReadFile, WriteFile

Role = Literal["main", "task"]

MAX_FILE_BYTES = 25 * 1024 * 1024


@dataclass(frozen=True)
class Context:
    """The user and the machine come from the link. The role, conversation and directory are the guest's claims."""

    machine: Machine
    egress: Egress
    role: Role
    conversation_id: str | None
    directory: str
    ask: Callable[[str, Mapping[str, object], bool], Awaitable[bool]]
    waiting: Callable[[], AbstractContextManager[None]]
    """For a wait on the user that is not `approve`'s. The machine may sleep, and the time limit starts again after."""

    @property
    def user_id(self) -> str:
        return self.machine.user_id

    async def approve(self, title: str, details: Mapping[str, object] | None = None, *, always: bool = True) -> bool:
        """Wait until the user allows this call, once, or raise `ForbiddenError`.

        The approval shows the call's options and `details`, and is bound to both. Without `always`, the user is not
        offered a rule that allows the action from now on. Ask before doing anything that has an effect: a call that
        was waiting when the server stopped starts over. Returns whether the user saw it, as against a rule.
        """
        return await self.ask(title, details or {}, always)

    async def read_file(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        """A file of the machine, read with the user's rights."""
        link, data = await self.machine.wake("a tool"), bytearray()
        with link.open(ReadFile(self._resolve(path))) as stream:
            async with transfers.progress_within(transfers.STALL_SECONDS):
                await stream.receive(Found, transfers.MAX_ANSWER_BYTES)
                async for chunk in stream:
                    data += chunk
                    if len(data) > limit:
                        raise TooLargeError(f"{path} is over this action's limit of {limit / 2**20:.3g} MiB.")
        return bytes(data)

    async def write_file(self, path: str, data: bytes, existing: Existing = "replace") -> str:
        """Write a file in the machine, making its folders, and return its absolute path."""

        async def chunks() -> AsyncIterator[bytes]:
            yield data

        link = await self.machine.wake("a tool")
        return (await transfers.write(link, WriteFile(self._resolve(path), existing), chunks())).path

    def _resolve(self, path: str) -> str:
        return path if path.startswith("~/") else posixpath.join(self.directory, path)
