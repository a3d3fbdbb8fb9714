"""Puts variables and dotfiles together."""

from dataclasses import dataclass

from roost_server.accounts.audit import AuditLog
from roost_server.egress.secrets import Secrets
from roost_server.environment.dotfiles import Dotfiles
from roost_server.environment.routes import EnvironmentRoutes
from roost_server.environment.variables import Variables
from roost_server.http.feed import Feed
from roost_server.http.router import Router
from roost_server.machines.machines import Machines
from roost_server.store.database import Database


@dataclass(frozen=True)
class EnvironmentPart:
    variables: Variables
    dotfiles: Dotfiles


def build(
    db: Database, feed: Feed, router: Router, audit: AuditLog, machines: Machines, secrets: Secrets
) -> EnvironmentPart:
    part = EnvironmentPart(Variables(db, secrets), Dotfiles(db, feed))
    secrets.listeners.append(part.variables.refresh)
    router.add(EnvironmentRoutes(machines, part.variables, part.dotfiles, audit))
    return part
