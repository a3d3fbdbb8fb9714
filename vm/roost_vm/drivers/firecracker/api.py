"""A client for Firecracker's HTTP API, on its Unix socket."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import msgspec

from roost_vm.drivers.microvm.sockets import connect_to
from roost_vm.errors import UnavailableError

MAX_REPLY_BYTES = 64 * 1024


class Reply(msgspec.Struct):
    """The fields that roost reads."""

    state: str = ""
    fault_message: str = ""


class Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def call(self, method: str, path: str, **body: object) -> Reply:
        try:
            async with self._session.request(
                method, f"http://firecracker{path}", json=body or None, allow_redirects=False
            ) as response:
                if (response.content_length or 0) > MAX_REPLY_BYTES:
                    raise UnavailableError(f"Firecracker's answer to {path} is too long.")
                content = await response.read() if response.content_length else b"{}"
                reply = msgspec.json.decode(content, type=Reply)
        except (aiohttp.ClientError, msgspec.DecodeError) as error:
            raise ConnectionError(str(error)) from None
        if not response.ok:
            raise UnavailableError(f"Firecracker refused {path}: {reply.fault_message[:500]}")
        return reply


@contextlib.asynccontextmanager
async def open_api(path: Path) -> AsyncIterator[Api]:
    (await connect_to(path)).close()
    handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        connector = aiohttp.UnixConnector(f"/proc/self/fd/{handle}")
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), auto_decompress=False
        ) as session:
            yield Api(session)
    finally:
        os.close(handle)
