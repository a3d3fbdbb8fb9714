"""Chooses what provides HTTPS. Each way is imported only when chosen, to keep the others out of start-up."""

from roost_server.deploy.https import Https
from roost_server.deploy.settings import AcmeSettings
from roost_server.http.settings import GatewaySettings
from roost_server.http.site import Site
from roost_server.settings import Settings
from roost_vm.tasks import Tasks


def build(settings: Settings, tasks: Tasks, site: Site) -> Https:
    gateway = settings.section(GatewaySettings)
    if gateway.tls_cert:
        from roost_server.deploy.own_files import HttpsFromFiles

        return HttpsFromFiles(gateway, site, tasks)
    if gateway.domain:
        from roost_server.deploy.automatic import Automatic

        acme = settings.section(AcmeSettings)
        return Automatic(gateway.domain, acme, settings.state_dir, site, tasks)
    if gateway.tailscale:
        from roost_server.deploy.tailscale import Tailscale

        return Tailscale(site)
    return Https()
