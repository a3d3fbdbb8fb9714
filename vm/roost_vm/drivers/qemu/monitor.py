"""A client for QMP, the JSON protocol of QEMU's monitor."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from roost_vm.drivers.microvm.sockets import connect_to
from roost_vm.errors import UnavailableError

MAX_MESSAGE_BYTES = 64 * 1024


class Status(msgspec.Struct):
    """The fields that roost reads from replies and events."""

    status: str = ""
    problem: str = msgspec.field(default="", name="error-desc")
    descriptor_set: int = msgspec.field(default=0, name="fdset-id")


class _Failure(msgspec.Struct):
    desc: str


class _Message(msgspec.Struct):
    reply: Status | None = msgspec.field(default=None, name="return")
    error: _Failure | None = None
    event: str = ""
    data: Status | None = None


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = b""
        self._migration = ""

    async def execute(self, command: str, arguments: object = None, descriptor: int | None = None) -> Status:
        """Requests are tiny and sent one at a time, so sending never has to wait."""
        request = msgspec.json.encode({"execute": command, "arguments": arguments or {}})
        if descriptor is None:
            self._connection.sendall(request)
        else:
            socket.send_fds(self._connection, [request], [descriptor])
        while (message := await self._next()).reply is None:
            if message.error:
                raise UnavailableError(f"QEMU refused {command}: {message.error.desc}")
        return message.reply

    async def migrate(self, command: str, descriptor: int) -> None:
        """Save to, or load from, an open file."""
        await self.execute("migrate-set-capabilities", {"capabilities": [{"capability": "events", "state": True}]})
        await self.execute("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        await self.execute("getfd", {"fdname": "snapshot"}, descriptor)
        await self.execute(command, {"uri": "fd:snapshot"})
        while self._migration not in ("completed", "failed", "cancelled"):
            await self._next()
        if self._migration != "completed":
            problem = (await self.execute("query-migrate")).problem
            raise UnavailableError(f"QEMU could not transfer the snapshot: {problem or self._migration}.")

    async def save_devices(self, descriptor: int) -> None:
        """Save all but the memory, in the form that `migrate` loads. Despite its name, the command needs no Xen."""
        number = (await self.execute("add-fd", descriptor=descriptor)).descriptor_set
        await self.execute("xen-save-devices-state", {"filename": f"/dev/fdset/{number}", "live": False})

    async def _next(self) -> _Message:
        while b"\n" not in self._received:
            data = await asyncio.get_running_loop().sock_recv(self._connection, MAX_MESSAGE_BYTES)
            if not data or len(self._received) > MAX_MESSAGE_BYTES:
                raise ConnectionResetError("its monitor closed")
            self._received += data
        line, _, self._received = self._received.partition(b"\n")
        try:
            message = msgspec.json.decode(line, type=_Message)
        except msgspec.DecodeError as error:
            raise UnavailableError(f"QEMU's monitor sent something unexpected: {error}") from None
        if message.event == "MIGRATION" and message.data:
            self._migration = message.data.status
        return message


@contextlib.asynccontextmanager
async def open_monitor(path: Path) -> AsyncIterator[Monitor]:
    with await connect_to(path) as connection:
        monitor = Monitor(connection)
        await monitor.execute("qmp_capabilities")
        yield monitor
