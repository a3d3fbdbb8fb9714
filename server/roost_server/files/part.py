"""Adds the file routes to the server."""

from roost_server.core import Core
from roost_server.files.routes import FileRoutes
from roost_server.machines import Machines


async def build(core: Core, machines: Machines) -> None:
    core.router.add(FileRoutes(core, machines))
