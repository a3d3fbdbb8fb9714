"""Puts previews together."""

from aiohttp import web

from roost_server.core import Core
from roost_server.deploy.entrance import Entrance
from roost_server.machines import Machines
from roost_server.previews.door import Door
from roost_server.previews.origins import DomainOrigins, PortOrigins
from roost_server.previews.passes import Passes
from roost_server.previews.ports import Ports
from roost_server.previews.routes import PreviewRoutes
from roost_server.previews.settings import PreviewSettings


async def build(core: Core, machines: Machines, deploy: Entrance) -> None:
    settings = core.settings.section(PreviewSettings)
    passes = Passes(core.cipher.derive("previews"))
    origins = DomainOrigins(settings.domain, passes, deploy) if settings.domain else PortOrigins(core, settings, deploy)
    door = Door(core, machines, origins, passes)
    if isinstance(origins, DomainOrigins):

        async def serve_subdomain(request: web.Request) -> web.StreamResponse | None:
            return await door.serve(request) if origins.covers(request) else None

        core.router.other_hosts.append(serve_subdomain)
    else:
        core.on_started.append(lambda: origins.start(door.serve))
        core.accounts.on_removed.append(origins.retire)
        core.lifetime.push_async_callback(origins.close)
    ports = Ports(core.feed)
    machines.on_awake.append(ports.follow)
    core.router.add(PreviewRoutes(machines, ports, origins, core.tickets))
