"""The operator's MCP servers, which are commands on this host."""

import asyncio
import contextlib
import functools
import logging
import re
import shutil
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from roost_server.accounts.accounts import Accounts
from roost_server.tools.actions import Json, Namespace
from roost_server.tools.context import Context
from roost_server.tools.mcp.extra import answering_in_time, load_sdk
from roost_server.tools.mcp.mapping import as_namespace, without
from roost_server.tools.mcp.pool import Opener, Pool
from roost_server.tools.mcp.records import Listing
from roost_server.tools.settings import LocalServer
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.tasks import Tasks

if TYPE_CHECKING:
    from roost_server.tools.mcp.sdk import Session

log = logging.getLogger(__name__)

RETRY_SECONDS = 60
PATIENCE_SECONDS = 5
"""How long after the start a command waits for the lists of tools."""
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|AUTH", re.IGNORECASE)


class LocalServers:
    def __init__(
        self, servers: Mapping[str, LocalServer], state_dir: Path, accounts: Accounts, pool: "Pool[Session]"
    ) -> None:
        self._servers = servers
        self._state_dir = state_dir
        self._accounts = accounts
        self._pool = pool
        self._namespaces = {name: self._namespace(name, Listing(), "It is starting. Try again.") for name in servers}
        self._learning: list[asyncio.Task[None]] = []
        self._patient_until = 0.0

    def start(self, tasks: Tasks) -> None:
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        self._learning = [tasks.spawn(self._learn(name)) for name in self._servers]

    async def namespaces(self, user_id: str) -> list[Namespace]:
        if not self._servers:
            return []
        if self._learning and (left := self._patient_until - time.monotonic()) > 0:
            await asyncio.wait(self._learning, timeout=left)
        user = (await self._accounts.user(user_id)).name
        offered = (name for name, server in self._servers.items() if server.users is None or user in server.users)
        return [self._namespaces[name] for name in offered]

    async def _learn(self, name: str) -> None:
        while True:
            try:
                async with answering_in_time(), self._pool.session("", name, self._opener(name)) as session:
                    self._namespaces[name] = self._namespace(name, await session.listing())
                return self._pool.drop("", name)
            except RoostError as error:
                log.warning("The MCP server %s is not available: %s", name, error)
                self._namespaces[name] = self._namespace(name, Listing(), f"{error} Tell the operator.")
            await asyncio.sleep(RETRY_SECONDS)

    def _namespace(self, name: str, listing: Listing, unavailable: str | None = None) -> Namespace:
        return as_namespace(name, listing, functools.partial(self._call, name), unavailable)

    async def _call(self, name: str, tool: str, context: Context, arguments: Json) -> Json:
        secrets = [value for key, value in self._servers[name].env.items() if _SECRET_NAME.search(key)]
        async with self._pool.session(context.user_id, name, self._opener(name)) as session:
            return await without(secrets, session.call(tool, arguments))

    def _opener(self, name: str) -> "Opener[Session]":
        return functools.partial(_open, self._servers[name], self._state_dir)


def _confined(server: LocalServer, state_dir: Path) -> LocalServer:
    if not (bubblewrap := shutil.which("bwrap")):
        raise UnavailableError("The MCP server cannot be started: it runs in bubblewrap, which is not installed.")
    if not shutil.which(server.command, path=server.env.get("PATH")):
        raise UnavailableError("The MCP server cannot be started: its command is not a program on this host.")
    options = ["--bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--proc", "/proc", "--cap-drop", "ALL"]
    options += ["--tmpfs", str(state_dir.resolve()), "--die-with-parent"]
    return replace(server, command=bubblewrap, args=[*options, "--", server.command, *server.args])


@contextlib.asynccontextmanager
async def _open(server: LocalServer, state_dir: Path) -> AsyncIterator["Session"]:
    await load_sdk()
    from roost_server.tools.mcp import sdk

    async with sdk.local(_confined(server, state_dir) if server.confined else server) as session:
        yield session
