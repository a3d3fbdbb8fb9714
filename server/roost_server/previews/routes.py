"""The routes with which the app lists ports and opens previews."""

from yarl import URL

from roost_server.http.routing import Access, Call, route
from roost_server.http.tickets import Tickets
from roost_server.machines.machines import Machines
from roost_server.previews.guard import entrance
from roost_server.previews.headers import local_path
from roost_server.previews.origins import DomainOrigins, Origins
from roost_server.previews.passes import Pass, Target
from roost_server.previews.ports import Ports
from roost_server.previews.shapes import OpenPreview, PortList, PreviewLink
from roost_vm.errors import NotFoundError, RoostError


class PreviewRoutes:
    def __init__(
        self, machines: Machines, ports: Ports, origins: Origins, tickets: Tickets, public_links: bool
    ) -> None:
        self._machines = machines
        self._ports = ports
        self._origins = origins
        self._tickets = tickets
        self._public_links = public_links

    @route("GET", "/api/v1/ports")
    async def list_ports(self, call: Call) -> PortList:
        """The ports that programs in the machine listen on. Does not wake it."""
        machine = await self._machines.of(call.user.id, call.query("machine"))
        return PortList(self._ports.of(machine), self._public_links)

    @route("GET", "/api/v1/previews/name", access=Access.PUBLIC)
    async def confirm_name(self, call: Call) -> None:
        """Succeeds if `?domain=` is a preview's host name. A proxy asks this before it gets a certificate for one."""
        if not (isinstance(self._origins, DomainOrigins) and self._origins.gave_out(call.query("domain") or "")):
            raise NotFoundError("That is not the name of a preview.")

    @route("POST", "/api/v1/previews")
    async def open_preview(self, call: Call, body: OpenPreview) -> PreviewLink:
        """A link that lets one browser into the preview of a port, for as long as this device is paired."""
        if not local_path(body.path):
            raise RoostError("The path must start with a single slash, as in /docs?page=2.")
        target = await target_of(self._machines, call, body.port)
        origin = await self._origins.origin(target, URL(call.base_url))
        return PreviewLink(entrance(self._tickets, Pass(target, call.device.id, origin), body.path), origin)


async def target_of(machines: Machines, call: Call, port: int) -> Target:
    machine = await machines.of(call.user.id, call.query("machine"))
    if not machine.abilities.files:
        raise RoostError("This machine offers one terminal and no ports. Join it with `roost connect` for those.")
    return Target(call.user.id, machine.id, port)
