"""A user's own MCP servers, reached over HTTPS with credentials that stay here."""

import asyncio
import contextlib
import functools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from roost_server.egress.egress import Egress
from roost_server.http.feed import Feed
from roost_server.http.versions import require_version
from roost_server.store.base import new_id
from roost_server.tools.actions import Json, Namespace
from roost_server.tools.context import Context
from roost_server.tools.fetching import web_address
from roost_server.tools.mcp import oauth
from roost_server.tools.mcp.extra import answering_in_time, load_sdk
from roost_server.tools.mcp.mapping import as_namespace, without
from roost_server.tools.mcp.pool import Pool
from roost_server.tools.mcp.records import (
    Grant,
    NewServer,
    NewToken,
    Remote,
    ScopeNeededError,
    SessionLostError,
    SignInNeededError,
)
from roost_server.tools.sealed import SealedRecords
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError

if TYPE_CHECKING:
    from roost_server.tools.mcp.sdk import Session

T = TypeVar("T")

MAX_SERVERS = 20
RELIST_SECONDS = 3600
EXPIRY_MARGIN_SECONDS = 30


class RemoteServers:
    def __init__(self, records: SealedRecords[Remote], egress: Egress, feed: Feed, pool: "Pool[Session]") -> None:
        self.all = records.all
        self._records = records
        self._egress = egress
        self._feed = feed
        self._pool = pool
        self._writing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._refreshing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def namespaces(self, user_id: str) -> list[Namespace]:
        return [self.namespace(remote) for remote in (await self.all(user_id)).values()]

    def namespace(self, remote: Remote) -> Namespace:
        unavailable = str(SignInNeededError()) if remote.signed_out else None
        return as_namespace(remote.given.name, remote.listing, functools.partial(self._call, remote.given), unavailable)

    async def get(self, user_id: str, name: str) -> Remote:
        if remote := (await self.all(user_id)).get(name):
            return remote
        raise NotFoundError("There is no such MCP server among your own.")

    async def add(self, user_id: str, new: NewServer) -> Remote:
        """Keep a server that lists its tools, or that asks for a sign-in."""
        url = str(web_address(new.url, https_only=True))
        new = replace(new, url=url, token=_bare(new.token))
        async with self._writing[user_id]:
            if new.name in (known := await self.all(user_id)):
                raise ConflictError(f"You already have an MCP server called {new.name}.")
            if len(known) >= MAX_SERVERS:
                raise LimitError(f"The limit of {MAX_SERVERS} MCP servers is reached. Remove one.")
            await self._records.put(user_id, new.name, Remote(new, signed_out=True, revision=new_id()))
        try:
            remote = await self.relist(user_id, new.name)
            if remote.signed_out and new.token:
                raise RoostError("The server refused that token.")
        except BaseException:
            await self.remove(user_id, new.name)
            raise
        return remote

    async def replace_token(self, user_id: str, name: str, new: NewToken) -> Remote:
        """The old one stays unless the server takes the new one."""
        old, what = await self.get(user_id, name), f"The MCP server {name}"
        require_version(new.version, old.version, what)
        if not (given := replace(old.given, token=_bare(new.token))).token:
            raise RoostError("Enter the new token.")

        async def token(refused: str | None) -> str:
            if refused is not None:
                raise SignInNeededError
            return given.token

        await load_sdk()
        from roost_server.tools.mcp import sdk

        trial, opener = f"{name} {new_id()}", functools.partial(sdk.remote, self._egress, user_id, given.url, token)
        try:
            async with answering_in_time(), self._pool.session(user_id, trial, opener) as session:
                remote = Remote(given, listing=await session.listing(), revision=new_id())
        except SignInNeededError:
            raise RoostError("The server refused that token, so it was not saved.") from None
        finally:
            self._pool.drop(user_id, trial)
        async with self._writing[user_id]:
            require_version(old.version, (await self.get(user_id, name)).version, what)
            await self._records.put(user_id, name, remote)
        self._pool.drop(user_id, name)
        return remote

    async def remove(self, user_id: str, name: str) -> None:
        async with self._writing[user_id]:
            await self._records.remove(user_id, name)
        self._pool.drop(user_id, name)

    async def signed_in(self, user_id: str, server: NewServer, grant: Grant) -> Remote:
        await self._change(user_id, server, grant=grant)
        self._pool.drop(user_id, server.name)
        return await self.relist(user_id, server.name)

    async def relist(self, user_id: str, name: str) -> Remote:
        server = (await self.get(user_id, name)).given
        with contextlib.suppress(SignInNeededError, ScopeNeededError):
            async with answering_in_time():
                listing = await self._ask(user_id, server, lambda session: session.listing())
            await self._change(user_id, server, listing=listing, signed_out=False)
        return await self.get(user_id, name)

    async def _call(self, server: NewServer, tool: str, context: Context, arguments: Json) -> Json:
        user_id = context.user_id
        remote = await self._current(user_id, server)
        secrets = {remote.token}

        async def call() -> Json:
            try:
                return await self._ask(user_id, server, lambda session: session.call(tool, arguments))
            finally:
                secrets.add((await self.all(user_id)).get(server.name, remote).token)  # It may have been renewed.

        result = await without(secrets, call())
        if remote.listing.at < time.time() - RELIST_SECONDS:
            with contextlib.suppress(RoostError):
                await self.relist(user_id, server.name)
        return result

    async def _ask(self, user_id: str, server: NewServer, request: Callable[["Session"], Awaitable[T]]) -> T:
        await load_sdk()
        from roost_server.tools.mcp import sdk

        token = functools.partial(self._token, user_id, server)
        opener = functools.partial(sdk.remote, self._egress, user_id, server.url, token)

        async def send() -> T:
            async with self._pool.session(user_id, server.name, opener) as session:
                return await request(session)

        try:
            with contextlib.suppress(SessionLostError):
                return await send()
            return await send()
        except ScopeNeededError as error:
            known = (await self._current(user_id, server)).more_scopes
            await self._change(user_id, server, more_scopes=oauth.read_scopes(*known, *error.scopes))
            raise
        except SignInNeededError:
            await self._change(user_id, server, signed_out=True)
            raise

    async def _token(self, user_id: str, server: NewServer, refused: str | None) -> str:
        async with self._refreshing[user_id]:  # A refresh token may be good only once.
            if not (grant := (await self._current(user_id, server)).grant):
                if refused is not None:
                    raise SignInNeededError
                return server.token
            expired = grant.refresh_token and (grant.expires_at or float("inf")) < time.time() + EXPIRY_MARGIN_SECONDS
            if expired or grant.access_token == refused:
                async with self._egress.session(user_id, oauth.TIMEOUT) as session:
                    grant = await oauth.refresh(session, grant)
                    await self._change(user_id, server, grant=grant)
            return grant.access_token

    async def _current(self, user_id: str, server: NewServer) -> Remote:
        """What was allowed for a server, or granted by it, never passes to another that took its name."""
        remote = (await self.all(user_id)).get(server.name)
        if not remote or remote.given != server:
            raise NotFoundError(f"The MCP server {server.name} was removed or changed meanwhile.")
        return remote

    async def _change(self, user_id: str, server: NewServer, **values: object) -> None:
        async with self._writing[user_id]:
            await self._records.put(user_id, server.name, replace(await self._current(user_id, server), **values))
        self._feed.changed(user_id, "/api/v1/tools/mcp")


def _bare(token: str) -> str:
    return token.strip().removeprefix("Bearer ")
