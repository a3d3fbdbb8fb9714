"""Running a command in a machine from the server's own code."""

import contextlib
from collections.abc import AsyncIterator

import msgspec

from roost_vm.errors import RoostError, TooLargeError
from roost_vm.link import Link, LinkLostError, ProtocolError, Stream
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.tasks import Tasks

CHUNK_BYTES = 64 * 1024
MAX_RECORD_BYTES = 512 * 1024
MAX_OUTPUT_BYTES = 4 * 1024 * 1024


class Command:
    """A running command. Leaving the `with` block before it has ended hangs it up."""

    def __init__(self, link: Link, request: Exec) -> None:
        self.status: int | None = None
        """As a shell reports it. Set once `output` has ended."""
        self._stream: Stream = link.open(request)

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self._send(Channel.STDIN, data[start : start + CHUNK_BYTES])

    async def end_input(self) -> None:
        await self._send(Channel.STDIN, b"")

    async def signal(self, number: int) -> None:
        await self._send(Channel.SIGNAL, bytes([number]))

    async def _send(self, channel: Channel, data: bytes) -> None:
        with contextlib.suppress(RoostError):  # The command has ended or never began; `output` says which.
            await self._stream.send_record(channel.record(data))

    async def output(self) -> AsyncIterator[tuple[Channel, bytes]]:
        """Yield what it writes to `Channel.STDOUT` and `Channel.STDERR`, until it ends."""
        while record := await self._stream.receive_record(MAX_RECORD_BYTES):
            if record[0] == Channel.EXIT and len(record) == 2:
                self.status = record[1]
                return
            if record[0] not in (Channel.STDOUT, Channel.STDERR):
                raise ProtocolError("The machine sent something other than a command's output.")
            yield Channel(record[0]), record[1:]
        raise LinkLostError("The machine did not say how the command ended.")


class Result(msgspec.Struct):
    status: int
    stdout: bytes
    stderr: bytes


async def run(link: Link, request: Exec, stdin: bytes = b"", limit: int = MAX_OUTPUT_BYTES) -> Result:
    """Run a command to its end and return what it wrote, at most `limit` bytes. The caller sets the time limit."""
    written = {Channel.STDOUT: bytearray(), Channel.STDERR: bytearray()}

    async def feed() -> None:
        await command.write(stdin)
        await command.end_input()

    with Command(link, request) as command:
        async with Tasks() as tasks:
            tasks.spawn(feed())
            async for channel, data in command.output():
                written[channel] += data
                if sum(map(len, written.values())) > limit:
                    raise TooLargeError(f"The command wrote more than the limit of {limit} bytes.")
    assert command.status is not None
    return Result(command.status, bytes(written[Channel.STDOUT]), bytes(written[Channel.STDERR]))
