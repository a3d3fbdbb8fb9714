"""Runs a command in a machine for a client, over a WebSocket."""

import asyncio
import signal

from aiohttp import web

from roost_server.http.routing import Call, decode_json, send_json, socket_route
from roost_server.machines.commands.protocol import MAX_CHUNK_BYTES, PATH, WINDOW_BYTES, Exited, Run, Took, Window
from roost_server.machines.commands.running import Command
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_vm.errors import NotFoundError, RoostError, TooLargeError
from roost_vm.link.messages.core import Channel, Exec
from roost_vm.login import as_in_a_terminal
from roost_vm.tasks import first_of

MAX_WAITING_SIGNALS = 16
NOT_FOUND_STATUS = 127  # as a shell has it


class ExecRoute:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines

    @socket_route(PATH)
    async def run_command(self, call: Call, socket: web.WebSocketResponse) -> None:
        """Run a command in a machine, with its input, output and exit status passed through."""
        machine = await self._machines.of(call.user.id, call.query("machine"))
        if not machine.abilities.files:
            raise RoostError("This machine offers one terminal and nothing else: use `roost attach`.")
        first = await socket.receive()
        if first.type is not web.WSMsgType.TEXT:
            raise RoostError('The message after the token must be {"type": "run", "argv": [...]}.')
        relay = _Relay(socket)
        await first_of(relay.listen(), relay.run(machine, decode_json(first.data, Run)))


class _Relay:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._window = Window()
        self._input = bytearray()
        self._input_ended = False
        self._signals: list[int] = []
        self._arrived = asyncio.Event()
        self._running = False

    async def listen(self) -> None:
        async for message in self._socket:
            if message.type is web.WSMsgType.TEXT:
                self._window.acknowledge(decode_json(message.data, Took))
            elif message.type is web.WSMsgType.BINARY:
                self._take(message.data)
                if self._signals and not self._running:
                    await send_json(self._socket, Exited(128 + self._signals[0]))
                    return

    def _take(self, record: bytes) -> None:
        if record[:1] == Channel.STDIN.record():
            self._input += record[1:]
            self._input_ended |= len(record) == 1
        elif record[:1] == Channel.SIGNAL.record() and len(record) == 2 and record[1] in signal.valid_signals():
            self._signals = [*self._signals, record[1]][:MAX_WAITING_SIGNALS]
        else:
            raise RoostError("A binary message must be input or a signal.")
        if len(self._input) > WINDOW_BYTES:
            raise TooLargeError(f"More than the limit of {WINDOW_BYTES} bytes of input is unacknowledged.")
        self._arrived.set()

    async def run(self, machine: Machine, request: Run) -> None:
        with machine.hold("a command"):
            link = await machine.wake("a command")
            # A computer that dialled in passes on the environment of the shell that connected it.
            argv = as_in_a_terminal(request.argv, keep=request.env) if machine.abilities.agent else request.argv
            with Command(link, Exec(argv, cwd=request.cwd, env=request.env)) as command:
                self._running = True
                await first_of(self._feed(command), self._report(command))
        assert command.status is not None
        await send_json(self._socket, Exited(command.status))

    async def _feed(self, command: Command) -> None:
        while True:
            self._arrived.clear()
            if self._signals:
                await command.signal(self._signals.pop(0))
            elif chunk := bytes(self._input[:MAX_CHUNK_BYTES]):
                del self._input[: len(chunk)]
                await command.write(chunk)
                await send_json(self._socket, Took(len(chunk)))
            elif self._input_ended:
                self._input_ended = False
                await command.end_input()
            else:
                await self._arrived.wait()

    async def _report(self, command: Command) -> None:
        try:
            async for channel, data in command.output():
                await self._window.reserve(len(data))
                await self._socket.send_bytes(channel.record(data))
        except NotFoundError as error:
            await self._socket.send_bytes(Channel.STDERR.record(f"roost: {error}\n".encode()))
            command.status = NOT_FOUND_STATUS
