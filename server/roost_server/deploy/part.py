"""Chooses what provides HTTPS. Each way is imported only when chosen, to keep the others out of start-up."""

from roost_server.core import Core
from roost_server.deploy.entrance import Entrance
from roost_server.deploy.settings import AcmeSettings
from roost_server.gateway.settings import GatewaySettings


async def build(core: Core) -> Entrance:
    entrance = _choose(core)
    core.on_started.insert(0, entrance.start)  # A wrong name or file should show before minutes of building an image.
    core.lifetime.push_async_callback(entrance.stop)
    return entrance


def _choose(core: Core) -> Entrance:
    gateway = core.settings.section(GatewaySettings)
    if gateway.tls_cert:
        from roost_server.deploy.own_files import OwnFiles

        return OwnFiles(gateway, core.site, core.tasks)
    if gateway.domain:
        from roost_server.deploy.automatic import Automatic

        acme = core.settings.section(AcmeSettings)
        return Automatic(gateway.domain, acme, core.settings.state_dir, core.site, core.tasks)
    if gateway.tailscale:
        from roost_server.deploy.tailscale import Tailscale

        return Tailscale(core.site)
    return Entrance()
