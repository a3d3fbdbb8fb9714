"""Puts previews together."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from aiohttp import web

from roost_server.accounts.accounts import Accounts
from roost_server.accounts.audit import AuditLog
from roost_server.deploy.https import Https
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.http.site import Site
from roost_server.http.tickets import Tickets
from roost_server.machines.machines import Machines
from roost_server.previews.carrier import Carrier
from roost_server.previews.guard import PreviewGuard
from roost_server.previews.neighbours import Neighbours
from roost_server.previews.origins import DomainOrigins, PortOrigins
from roost_server.previews.passes import Passes
from roost_server.previews.ports import Ports
from roost_server.previews.routes import PreviewRoutes
from roost_server.previews.settings import PreviewSettings
from roost_server.previews.share_routes import ShareRoutes
from roost_server.previews.shares import PreviewShares
from roost_server.settings import Settings
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.tasks import Tasks


@dataclass(frozen=True)
class PreviewsPart:
    ports: Ports
    guard: PreviewGuard
    shares: PreviewShares
    port_origins: PortOrigins | None
    """None where previews have names under a domain."""


def build(
    settings: Settings,
    lifetime: AsyncExitStack,
    tasks: Tasks,
    db: Database,
    cipher: Cipher,
    site: Site,
    feed: Feed,
    tickets: Tickets,
    router: Router,
    accounts: Accounts,
    audit: AuditLog,
    https: Https,
    machines: Machines,
) -> PreviewsPart:
    own = settings.section(PreviewSettings)
    passes = Passes(cipher.derive("previews"))
    origins = (
        DomainOrigins(own.domain, passes, https) if own.domain else PortOrigins(db, accounts, site, tasks, own, https)
    )
    ports, shares = Ports(feed), PreviewShares(db, feed, passes, site, own.preview_public_links)
    neighbours, carrier = Neighbours(machines, ports, origins), Carrier(accounts, machines, shares)
    guard = PreviewGuard(accounts, tickets, origins, passes, shares, neighbours, carrier)
    router.add(ShareRoutes(accounts, audit, tickets, machines, origins, passes, shares))
    router.add(PreviewRoutes(machines, ports, origins, tickets, shares.allows_public))
    if isinstance(origins, PortOrigins):
        lifetime.push_async_callback(origins.close)
        return PreviewsPart(ports, guard, shares, origins)

    async def serve_subdomain(request: web.Request) -> web.StreamResponse | None:
        return await guard.serve(request) if origins.covers(request) else None

    router.other_hosts.append(serve_subdomain)
    return PreviewsPart(ports, guard, shares, None)
