"""Answers an unmodified ws-term agent, and joins its shell to the terminal of its machine."""

import asyncio
import contextlib

from aiohttp import web

from roost_server.http.routing import Access, Call, send_json, socket_route
from roost_server.machines.dial_in.tokens import MachineTokens
from roost_server.machines.machine import Machine
from roost_vm.errors import ConflictError, RoostError
from roost_vm.link import Stream
from roost_vm.link.messages.dial import Keys, OpenAgentLine, Size
from roost_vm.link.messages.terminals import CreateTerminal
from roost_vm.tasks import first_of

PATH = "/api/v1/ws-term"
TOKEN_SECONDS = 15 * 60
"""The token travels in a URL, where proxies may log it. A connection outlasts it."""
BAD_TOKEN, BUSY = 4001, 4002
MAX_RECORD_BYTES = 512 * 1024


class _Agent:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self.socket = socket
        self.line: Stream | None = None
        self.joined = asyncio.Event()

    async def show_output(self) -> None:
        async for frame in self.socket:
            if frame.type is web.WSMsgType.BINARY:
                await self.joined.wait()  # The first prompt comes before the terminal does.
                if self.line:
                    with contextlib.suppress(RoostError):
                        await self.line.write(frame.data)


class WsTermRoute:
    def __init__(self, tokens: MachineTokens) -> None:
        self._tokens = tokens
        self._agents: dict[str, _Agent] = {}

    def is_connected(self, machine_id: str) -> bool:
        return machine_id in self._agents

    @socket_route(PATH, access=Access.PUBLIC)
    async def answer_agent(self, call: Call, socket: web.WebSocketResponse) -> None:
        """The socket of a ws-term agent, with `?token=TOKEN&role=agent`."""
        call.nameless.close()
        try:
            token = call.query("token") if call.query("role") == "agent" else None
            machine = await self._tokens.admit(token or "", call.address, ws_term=True)
        except RoostError:
            await socket.close(code=BAD_TOKEN)
            return
        if machine.id in self._agents:
            await socket.close(code=BUSY)
            return
        agent = self._agents[machine.id] = _Agent(socket)
        try:
            with self._tokens.call(machine) as locked_out:
                await first_of(agent.show_output(), _keep_terminal(machine), locked_out.wait())
        finally:
            del self._agents[machine.id]
            with contextlib.suppress(RoostError):  # It was removed, or the server is stopping.
                await machine.put_away()
        if locked_out.is_set():
            await socket.close(code=BAD_TOKEN)

    async def serve_line(self, machine: Machine, request: OpenAgentLine, line: Stream) -> None:
        agent = self._agents.get(machine.id)
        if agent is None or agent.line:
            raise ConflictError("A ws-term agent has one terminal, and it is open already or gone.")
        agent.line = line
        agent.joined.set()
        try:
            with contextlib.suppress(ConnectionError):
                while message := await line.receive(Keys | Size, MAX_RECORD_BYTES):
                    if isinstance(message, Keys):
                        await agent.socket.send_bytes(message.data)
                    else:
                        await send_json(agent.socket, message)
        finally:
            agent.line = None


async def _keep_terminal(machine: Machine) -> None:
    link = await machine.wake("its ws-term agent")
    with contextlib.suppress(ConflictError):  # A waiting viewer made it first.
        await link.call(CreateTerminal("main"))
    await link.closed()
