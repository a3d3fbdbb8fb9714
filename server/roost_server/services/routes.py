"""The routes about a machine's services."""

import asyncio
import contextlib

from aiohttp import web

from roost_server.accounts.audit import AuditLog
from roost_server.allowance import Allowance
from roost_server.http.routing import Call, route, send_json, socket_route
from roost_server.machines.commands.plain_text import plain_pieces
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.services.services import MachineServices
from roost_server.services.shapes import DEFAULT_LINES, PATH, NewService, ServiceOutput, ServiceView
from roost_vm.errors import UnavailableError
from roost_vm.link import Link
from roost_vm.link.messages.supervisor import ReadServiceLog
from roost_vm.tasks import first_of

MAX_READERS = 16
FOLLOWED_CHARACTERS_PER_SECOND = 1024 * 1024


class ServiceRoutes:
    def __init__(self, machines: Machines, services: MachineServices, audit: AuditLog) -> None:
        self._machines = machines
        self._services = services
        self._audit = audit
        self._readers = Allowance(MAX_READERS, "services' logs that one user reads at once")

    async def _machine(self, call: Call) -> Machine:
        return await self._machines.of(call.user.id, call.query("machine"))

    @route("GET", PATH)
    async def list_services(self, call: Call) -> list[ServiceView]:
        """A machine's services, by name. This does not wake it."""
        return await self._services.all(await self._machine(call))

    @route("POST", PATH)
    async def add_service(self, call: Call, body: NewService) -> ServiceView:
        """Start a command and keep it running. One that cannot start, or ends at once, is refused."""
        added = await self._services.add(await self._machine(call), body)
        await self._audit.record_call(call, "service.added", added.name)
        return added

    @route("DELETE", PATH + "/{name}")
    async def remove_service(self, call: Call, name: str) -> None:
        """End a service, and forget it and its log."""
        await self._services.remove(await self._machine(call), name)
        await self._audit.record_call(call, "service.removed", name)

    @route("POST", PATH + "/{name}/start")
    async def start_service(self, call: Call, name: str) -> ServiceView:
        """Start a service that is stopped, or that waits to be tried again."""
        return await self._services.start(await self._machine(call), name, again=False)

    @route("POST", PATH + "/{name}/restart")
    async def restart_service(self, call: Call, name: str) -> ServiceView:
        """End a service if it runs, and start it."""
        return await self._services.start(await self._machine(call), name, again=True)

    @route("POST", PATH + "/{name}/stop")
    async def stop_service(self, call: Call, name: str) -> ServiceView:
        """End a service. It stays stopped, through boots too, until it is started."""
        return await self._services.stop(await self._machine(call), name)

    @route("GET", PATH + "/{name}/log")
    async def read_service_log(self, call: Call, name: str) -> ServiceOutput:
        """The last `?lines=` of a service's log. This wakes the machine."""
        with self._readers.take(call.user.id):
            return ServiceOutput(await self._services.log(await self._machine(call), name, _lines(call)))

    @socket_route(PATH + "/{name}/log/live", sends=ServiceOutput)
    async def follow_service_log(self, call: Call, socket: web.WebSocketResponse, name: str) -> None:
        """The last `?lines=` of a service's log, and all that follows until the machine sleeps.

        With `?wake=true` it wakes the machine and keeps it awake. Any message is answered with an empty piece.
        """
        machine = await self._machine(call)
        await self._services.get(machine, name)
        wakes = call.query("wake") == "true"
        with self._readers.take(call.user.id), machine.hold("a service's log") if wakes else contextlib.nullcontext():
            link = await machine.wake("a service's log") if wakes else machine.link
            if link is None:
                raise UnavailableError("The machine is not awake. Wake it to read the log.")
            await first_of(_follow(link, ReadServiceLog(name, _lines(call), follow=True), socket), _answer(socket))


def _lines(call: Call) -> int:
    lines = call.number("lines")
    return DEFAULT_LINES if lines is None else lines


async def _follow(link: Link, request: ReadServiceLog, socket: web.WebSocketResponse) -> None:
    with link.open(request) as stream:
        async for piece in plain_pieces(stream):
            await send_json(socket, ServiceOutput(piece))
            await asyncio.sleep(len(piece) / FOLLOWED_CHARACTERS_PER_SECOND)


async def _answer(socket: web.WebSocketResponse) -> None:
    async for _ in socket:
        await send_json(socket, ServiceOutput(""))
