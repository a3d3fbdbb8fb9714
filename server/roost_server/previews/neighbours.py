"""Lets the previews of one machine call each other at their own origins."""

from aiohttp import web

from roost_server.machines.machines import Machines
from roost_server.previews.headers import Caller, sender_of
from roost_server.previews.origins import Origins
from roost_server.previews.passes import Pass
from roost_server.previews.ports import Ports

PREFLIGHT_SECONDS = 600


class Neighbours:
    def __init__(self, machines: Machines, ports: Ports, origins: Origins) -> None:
        self._machines = machines
        self._ports = ports
        self._origins = origins

    def caller(self, request: web.Request, right: Pass) -> Caller | None:
        """The preview of the same machine whose page made the request, if one did."""
        sender = sender_of(request.headers)
        port = self._origins.port_of(sender)
        if port and self._origins.beside(right.origin, right.target._replace(port=port)) == sender:
            return Caller(sender, port)
        return None

    async def ports_by_origin(self, right: Pass) -> dict[str, int]:
        machine = await self._machines.of(right.target.user_id, right.target.machine_id)
        ports = (each.port for each in self._ports.of(machine) if each.port != right.target.port)
        found = ((self._origins.beside(right.origin, right.target._replace(port=port)), port) for port in ports)
        return {origin: port for origin, port in found if origin}

    def preflight(self, request: web.Request) -> web.Response | None:
        """A preflight has no cookie, so it must not reach the machine. The request that follows it is checked."""
        origin, method = request.headers.get("Origin", ""), request.headers.get("Access-Control-Request-Method")
        if request.method != "OPTIONS" or not method or not self._origins.may_be_beside(request, origin):
            return None
        allowed = {
            "Origin": origin,
            "Credentials": "true",
            "Methods": method,
            "Headers": request.headers.get("Access-Control-Request-Headers", ""),
        }
        headers = {f"Access-Control-Allow-{name}": value for name, value in allowed.items() if value.isascii()}
        return web.Response(status=204, headers=headers | {"Access-Control-Max-Age": str(PREFLIGHT_SECONDS)})
