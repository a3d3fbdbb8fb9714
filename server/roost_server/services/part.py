"""Puts services together."""

from roost_server.accounts.audit import AuditLog
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.machines.machines import Machines
from roost_server.services.routes import ServiceRoutes
from roost_server.services.services import MachineServices
from roost_server.store.database import Database


def build(db: Database, feed: Feed, router: Router, audit: AuditLog, machines: Machines) -> MachineServices:
    services = MachineServices(db, feed)
    router.add(ServiceRoutes(machines, services, audit))
    return services
