"""A session with an MCP server through the official SDK, in roost's own types and errors."""

import contextlib
import sys
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

import aiohttp
import httpx2
import msgspec
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from roost_harness.text import headline
from roost_server.egress.egress import Egress
from roost_server.tools.actions import Json
from roost_server.tools.mcp.records import Listing, SessionLostError, Tool
from roost_server.tools.mcp.transport import EgressTransport, Token
from roost_server.tools.settings import LocalServer
from roost_vm.errors import RoostError, TooLargeError, UnavailableError

MAX_TOOLS = 500
MAX_LISTING_BYTES = 1024 * 1024
MAX_PAGES = 50
MAX_DESCRIPTION_CHARS = 8000


class Session:
    def __init__(self, client: Client, transport: EgressTransport | None) -> None:
        self._client = client
        self._transport = transport

    async def listing(self) -> Listing:
        tools: list[Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            with _explained(self._transport):
                page = await self._client.list_tools(cursor=cursor)
            for each in page.tools:
                read_only = bool(each.annotations and each.annotations.read_only_hint)
                description = (each.description or each.title or "")[:MAX_DESCRIPTION_CHARS]
                tools.append(Tool(each.name, description, each.input_schema, read_only))
            if len(tools) > MAX_TOOLS or len(msgspec.json.encode(tools)) > MAX_LISTING_BYTES:
                break
            if not (cursor := page.next_cursor):
                return Listing((self._client.instructions or "")[:MAX_DESCRIPTION_CHARS], tools, time.time())
        raise TooLargeError(f"The server's list is over the limit of {MAX_TOOLS} tools or 1 MiB.")

    async def call(self, tool: str, arguments: Json) -> Json:
        """The result as the protocol writes it."""
        with _explained(self._transport):
            result = await self._client.call_tool(tool, arguments)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)


@contextlib.asynccontextmanager
async def remote(egress: Egress, user_id: str, url: str, token: Token) -> AsyncIterator[Session]:
    async with egress.session(user_id, aiohttp.ClientTimeout()) as session:
        transport = EgressTransport(session, token)
        async with httpx2.AsyncClient(transport=transport, trust_env=False, timeout=None) as http:
            streams = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
            with _explained(transport):
                async with _client(streams) as client:
                    yield Session(client, transport)


@contextlib.asynccontextmanager
async def local(server: LocalServer) -> AsyncIterator[Session]:
    """The command gets its own `env` and a few variables such as PATH and HOME, and none of roost's keys."""
    command = StdioServerParameters(command=server.command, args=server.args, env=server.env)
    with _explained(None):
        async with _client(stdio_client(command, sys.__stderr__ or sys.stderr)) as client:
            yield Session(client, None)


def _client(streams: Any) -> Client:
    # Checking a result would run the server's own patterns on this host.
    return Client(streams, cache=None, validate_tool_results=False)


@contextlib.contextmanager
def _explained(transport: EgressTransport | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if transport and transport.failure:
            raise transport.failure from None
        if isinstance(cause, RoostError):
            raise cause from None
        if isinstance(cause, SessionNotFoundError):
            raise SessionLostError("The MCP server does not keep its session with roost. Try again.") from None
        if isinstance(cause, MCPError):
            raise UnavailableError(f"The MCP server failed: {headline(cause.error.message, 1000)}") from None
        if isinstance(cause, OSError) and cause.strerror:
            raise UnavailableError(f"The MCP server cannot be started: {cause.strerror}.") from None
        raise UnavailableError(f"The server did not answer as an MCP server does ({type(cause).__name__}).") from None
