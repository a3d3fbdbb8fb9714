"""Loads the SDK when it is first needed: it is optional, and slow to import."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator

from roost_vm.errors import UnavailableError

CONNECT_SECONDS = 120


async def load_sdk() -> None:
    try:
        await asyncio.to_thread(importlib.import_module, "roost_server.tools.mcp.sdk")
    except ImportError:
        raise UnavailableError("MCP needs roost's `mcp` extra. The operator runs: pip install '.[mcp]'") from None


@contextlib.asynccontextmanager
async def answering_in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError(f"The MCP server gave no answer in {CONNECT_SECONDS} seconds.") from None
