"""The Unix socket behind the `tools` command, which keeps a call going from one link to the next.

Both ways travel records: a big-endian u32 length, then that many bytes. The command sends two: the version, its role,
conversation, directory and arguments, joined by NUL; then its input. Each answer starts with a byte: 1 or 2 for output
to that descriptor, or 0 for the exit status, which ends the exchange.
"""

import asyncio
import contextlib
import os

import msgspec

from roost_vm.decoding import decode
from roost_vm.errors import RoostError, TooLargeError
from roost_vm.guest.guest import Guest
from roost_vm.link import LinkLostError
from roost_vm.link.messages.tools import MAX_COMMAND_BYTES, Accepted, Answer, Command, Exit, Remark, RunTool
from roost_vm.tasks import first_of

SOCKET_VARIABLE = "ROOST_TOOLS_SOCKET"
VERSION = "1"
MAX_ANSWER_BYTES = 16 * 1024 * 1024


async def install(guest: Guest) -> None:
    await guest.offer_socket("tools.sock", SOCKET_VARIABLE, lambda *ends: ToolCallRelay(guest, *ends).serve())


class ToolCallRelay:
    def __init__(self, guest: Guest, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._guest = guest
        self._reader = reader
        self._writer = writer
        self._request = RunTool(os.urandom(8).hex())
        self._last_remark = ""

    async def serve(self) -> None:
        with contextlib.closing(self._writer), contextlib.suppress(OSError, EOFError):
            try:
                command = _command(await self._record(), await self._record())
                await first_of(self._run(command), self._reader.read(1))
            except RoostError as error:
                self._finish(Exit.failure(error))
            await self._writer.drain()

    async def _record(self) -> bytes:
        if (size := int.from_bytes(await self._reader.readexactly(4))) > MAX_COMMAND_BYTES:
            raise TooLargeError(f"The command is over the limit of {MAX_COMMAND_BYTES >> 20} MiB.")
        return await self._reader.readexactly(size)

    async def _run(self, command: Command) -> None:
        while True:
            link = await self._guest.next_link()
            try:
                with contextlib.closing(link.open(self._request)) as stream:
                    with contextlib.suppress(LinkLostError):  # A refusal may be waiting to be read.
                        await stream.send(command)
                    while answer := await stream.receive(Answer, MAX_ANSWER_BYTES):
                        if isinstance(answer, Exit):
                            return self._finish(answer)
                        self._note(answer)
                raise LinkLostError("The host gave no answer. See `tools async list`.")
            except LinkLostError:
                if not link.is_closed:
                    raise

    def _note(self, answer: Accepted | Remark) -> None:
        if isinstance(answer, Accepted):
            self._request = RunTool(answer.call_id, accepted=True)
        elif answer.text != self._last_remark:
            self._last_remark = answer.text
            self._send(2, f"{answer.text}\n".encode())

    def _finish(self, end: Exit) -> None:
        self._send(1, end.stdout.encode())
        self._send(2, end.stderr.encode())
        self._send(0, bytes([end.status]))

    def _send(self, kind: int, data: bytes) -> None:
        if data and not self._writer.is_closing():
            self._writer.write((len(data) + 1).to_bytes(4) + bytes([kind]) + data)


def _command(words: bytes, stdin: bytes) -> Command:
    try:
        version, role, conversation_id, directory, *argv = words.decode().split("\0")
        text = decode(stdin, "utf-8", "strict")
    except ValueError:
        raise RoostError("The arguments, the input or the folder's name are not UTF-8 text.") from None
    if version != VERSION:
        raise RoostError("This `tools` command is from another release of roost. Restart the machine.")
    fields = {"role": role or "main", "conversation_id": conversation_id or None, "directory": directory}
    try:
        return msgspec.convert({**fields, "argv": argv, "stdin": text}, Command)
    except msgspec.ValidationError as error:
        raise RoostError(f"The command, ROOST_ROLE or ROOST_CONVERSATION is not valid: {error}.") from None
