"""The `service` namespace."""

import posixpath
from typing import Annotated

from roost_server.services.services import MachineServices, checked_argv
from roost_server.services.shapes import NewService, ServiceView
from roost_server.tools.actions import Options, Use, about, action
from roost_server.tools.context import Context

MAX_LOG_CHARACTERS = 100_000


class Named(Options):
    name: Annotated[str, about("Such as 'web'.")]


class Add(Named):
    command: Annotated[str, about("A line for bash. It must stay in the foreground.", min_length=1)]
    cwd: Annotated[str, about("Its folder. By default the current one.", max_length=1024)] = "."


class Logs(Named):
    lines: Annotated[int, about("How many, from the end.", ge=1, le=10_000)] = 100


class ServiceActions:
    """Programs that the machine keeps running through crashes and boots, such as a dev server or a database."""

    def __init__(self, services: MachineServices) -> None:
        self._services = services

    @action()
    async def list_(self, context: Context) -> list[ServiceView]:
        """Every service, with its state and ports."""
        return await self._services.all(context.machine)

    @action(task=Use.DELEGATED, asks=True)
    async def add(self, context: Context, options: Add) -> ServiceView:
        """Start a command and keep it running. A visit to its port wakes the machine."""
        cwd = options.cwd if options.cwd.startswith("~") else posixpath.join(context.directory, options.cwd)
        new = NewService(options.name, options.command, posixpath.normpath(cwd))
        checked_argv(new)
        title = f"Keep the service {new.name} running, and start it at every boot"
        await context.approve(title, {"folder": new.cwd}, always=False)
        return await self._services.add(context.machine, new)

    @action()
    async def logs(self, context: Context, options: Logs) -> dict[str, str]:
        """What a service has printed."""
        return {"log": (await self._services.log(context.machine, options.name, options.lines))[-MAX_LOG_CHARACTERS:]}

    @action(asks=True)
    async def restart(self, context: Context, options: Named) -> ServiceView:
        """End a service if it runs, and start it. This asks only if it was stopped."""
        if (await self._services.get(context.machine, options.name)).state in ("stopping", "stopped"):
            await self._approve(context, "Start", options.name)
        return await self._services.start(context.machine, options.name, again=True)

    @action(task=Use.DELEGATED, asks=True)
    async def stop(self, context: Context, options: Named) -> ServiceView:
        """End a service, until it is restarted."""
        await self._approve(context, "Stop", options.name)
        return await self._services.stop(context.machine, options.name)

    @action(task=Use.DELEGATED, asks=True)
    async def remove(self, context: Context, options: Named) -> dict[str, str]:
        """End a service, and forget it and its log."""
        await self._approve(context, "Remove", options.name)
        await self._services.remove(context.machine, options.name)
        return {"removed": options.name}

    async def _approve(self, context: Context, verb: str, name: str) -> None:
        found = await self._services.get(context.machine, name)
        await context.approve(f"{verb} the service {found.name}", {"command": found.command, "folder": found.cwd})
