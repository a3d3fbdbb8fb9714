"""Gives each preview an origin of its own: a name under a wildcard domain, or else a port of the host."""

import asyncio
import contextlib
import itertools
import re
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import web
from sqlalchemy import select
from yarl import URL

from roost_server.accounts.accounts import Accounts
from roost_server.deploy.https import Https
from roost_server.http.listener import HANDLER_OPTIONS, SHUTDOWN_SECONDS, BoundedSite, bind
from roost_server.http.site import Site
from roost_server.previews.passes import Passes, Target
from roost_server.previews.settings import PreviewSettings
from roost_server.previews.tables import PreviewPort, PreviewShare
from roost_server.store.database import Database
from roost_vm.errors import LimitError, RoostError
from roost_vm.tasks import Tasks

MAX_PORTS_PER_USER = 10  # Then the one that was opened longest ago, and is not shared, is used again.
ANY_PORT_TRIES = 100


class Origins(Protocol):
    share_cookies: bool

    async def origin(self, target: Target, gateway: URL) -> str:
        """Where a browser that knows the gateway as `gateway` finds the preview."""

    def shows(self, request: web.Request, target: Target) -> bool:
        """Whether the request came to that preview's origin."""

    def beside(self, origin: str, target: Target) -> str | None:
        """Where a browser that is at the preview `origin` finds another, if that has an origin yet."""

    def port_of(self, origin: str) -> int | None:
        """The machine's port that `origin` would show, if it were a preview's. Only `beside` can confirm that."""

    def may_be_beside(self, request: web.Request, origin: str) -> bool:
        """False if `origin` is known, without a pass, not to show the machine that the request came to."""


class DomainOrigins:
    share_cookies = False

    def __init__(self, domain: str, passes: Passes, https: Https) -> None:
        self._https = https
        self._domain = domain
        self._passes = passes

    async def origin(self, target: Target, gateway: URL) -> str:
        await self._https.open_name(target.user_id, self._host(target))
        return str(gateway.with_host(self._host(target)).origin())

    def shows(self, request: web.Request, target: Target) -> bool:
        return _host_name(request) == self._host(target)

    def beside(self, origin: str, target: Target) -> str | None:
        return str(URL(origin).with_host(self._host(target)))

    def port_of(self, origin: str) -> int | None:
        found = re.match(r"https?://([0-9]{1,5})-", origin)
        return int(found[1]) if found else None

    def may_be_beside(self, request: web.Request, origin: str) -> bool:
        """A name does not tell whose it is."""
        return self.gave_out(origin.partition("://")[2].partition(":")[0])

    def covers(self, request: web.Request) -> bool:
        return _host_name(request).endswith(f".{self._domain}")

    def gave_out(self, name: str) -> bool:
        label, _, domain = name.lower().partition(".")
        return domain == self._domain and self._passes.made(label)

    def _host(self, target: Target) -> str:
        return f"{self._passes.label(target)}.{self._domain}"


def _host_name(request: web.Request) -> str:
    return request.host.partition(":")[0].lower()


class PortOrigins:
    share_cookies = True

    def __init__(
        self, db: Database, accounts: Accounts, site: Site, tasks: Tasks, settings: PreviewSettings, https: Https
    ) -> None:
        self._https = https
        self._tasks = tasks
        self._db = db
        self._site = site
        self._accounts = accounts
        self._settings = settings
        self._rows: dict[int, PreviewPort] = {}
        self._listening: dict[int, web.SockSite] = {}
        self._choosing = asyncio.Lock()
        self._app = web.Application()
        self._runner = web.AppRunner(self._app, shutdown_timeout=SHUTDOWN_SECONDS, **HANDLER_OPTIONS)

    async def start(self, serve: Callable[[web.Request], Awaitable[web.StreamResponse]]) -> None:
        """Listen again on the ports given out before, so that open tabs and bookmarks still work."""
        self._app.router.add_route("*", r"/{path:[\s\S]*}", serve)
        await self._runner.setup()
        rows = await self._db.run(lambda session: list(session.scalars(select(PreviewPort))))
        self._rows = {row.host_port: row for row in rows}
        users = {user.id for user in await self._accounts.users()}
        allowed = self._settings.ports()
        for row in rows:
            if row.user_id in users and (allowed is None or row.host_port in allowed):
                await self._listen(row.host_port)
        for port in self._listening:
            self._tasks.spawn(self._https.open_port(port))

    async def close(self) -> None:
        await self._runner.cleanup()

    async def retire(self, user_id: str) -> None:
        for row in self._own(user_id):
            await self._listening.pop(row.host_port).stop()
            await self._https.close_port(row.host_port)

    async def origin(self, target: Target, gateway: URL) -> str:
        if gateway.scheme == "https" and not self._https.carries_ports and self._settings.preview_ports is None:
            raise RoostError(
                "Behind an HTTPS proxy, previews need an address of their own. Ask the admin to set preview_domain, "
                "or to pass a range of ports through the proxy and name it in preview_ports."
            )
        async with self._choosing:
            host_port = await self._choose(target)
            row = PreviewPort(host_port=host_port, opened_at=time.time(), **target._asdict())
            await self._db.run(lambda session: session.merge(row))
            self._rows[host_port] = row
        await self._https.open_port(host_port)
        return str(gateway.with_port(host_port).origin())

    def shows(self, request: web.Request, target: Target) -> bool:
        row = self._row_of(request)
        return row is not None and _target(row) == target

    def beside(self, origin: str, target: Target) -> str | None:
        row = next((row for row in self._own(target.user_id) if _target(row) == target), None)
        return str(URL(origin).with_port(row.host_port).origin()) if row else None

    def port_of(self, origin: str) -> int | None:
        row = self._row_at(origin)
        return row.port if row else None

    def may_be_beside(self, request: web.Request, origin: str) -> bool:
        asked, asking = self._row_of(request), self._row_at(origin)
        same_host = origin.partition("://")[2].rpartition(":")[0] == request.host.rpartition(":")[0]
        return bool(asked and asking and same_host and asked.machine_id == asking.machine_id)

    def _row_of(self, request: web.Request) -> PreviewPort | None:
        return self._rows.get(request.get_extra_info("sockname", ("", 0))[1])

    def _row_at(self, origin: str) -> PreviewPort | None:
        found = re.search(r":([0-9]{1,5})$", origin)
        return self._rows.get(int(found[1])) if found else None

    def _own(self, user_id: str) -> list[PreviewPort]:
        return [row for row in self._rows.values() if row.user_id == user_id and row.host_port in self._listening]

    async def _choose(self, target: Target) -> int:
        own = self._own(target.user_id)
        if same := next((row for row in own if _target(row) == target), None):
            return same.host_port
        if len(own) < MAX_PORTS_PER_USER:
            allowed = self._settings.ports()
            for port in itertools.repeat(0, ANY_PORT_TRIES) if allowed is None else allowed:
                if self._is_free_for(target.user_id, port) and (found := await self._listen(port, target.user_id)):
                    return found
        live = select(PreviewShare).where(PreviewShare.user_id == target.user_id, PreviewShare.expires_at > time.time())
        shared = await self._db.run(lambda session: {share.target for share in session.scalars(live)})
        if unshared := [row for row in own if _target(row) not in shared]:
            return min(unshared, key=lambda row: row.opened_at).host_port
        if own:
            raise LimitError("Each of the host's ports that you may use for previews has a share link. Revoke one.")
        raise LimitError(
            "Every port for previews is taken. Ask the admin to widen preview_ports or set preview_domain."
        )

    def _is_free_for(self, user_id: str, port: int) -> bool:
        return port not in self._listening and (port not in self._rows or self._rows[port].user_id == user_id)

    async def _listen(self, port: int, user_id: str | None = None) -> int | None:
        """The port that is now served, or None if another program, or for port 0 another user, has it."""
        with contextlib.suppress(RoostError):
            listener = bind(self._site.host, port)
            port = int(listener.getsockname()[1])
            if user_id is None or self._is_free_for(user_id, port):
                self._listening[port] = BoundedSite(self._runner, listener, ssl_context=self._site.tls)
                await self._listening[port].start()
                return port
            listener.close()
        return None


def _target(row: PreviewPort) -> Target:
    return Target(row.user_id, row.machine_id, row.port)
