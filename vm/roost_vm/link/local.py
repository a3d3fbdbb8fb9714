"""How a program in a machine reaches the host: a link of its own to init, which passes each stream on."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any, TypeVar, overload

from roost_vm.errors import UnavailableError
from roost_vm.link.link import Link
from roost_vm.link.pipe import SocketPipe
from roost_vm.link.services import Request, Services
from roost_vm.link.stream import Stream

SOCKET_VARIABLE = "ROOST_HOST_SOCKET"
DEFAULT_SOCKET = "/run/roost/host.sock"
T = TypeVar("T")


@contextlib.asynccontextmanager
async def host_link() -> AsyncIterator[Link]:
    """A link on which the host's services can be opened.

    It outlives sleeps. Its streams do not: they raise `LinkLostError`, and a new one waits until the host is back.
    """
    path = os.environ.get(SOCKET_VARIABLE, DEFAULT_SOCKET)
    try:
        pipe = SocketPipe(*await asyncio.open_unix_connection(path))
    except OSError as error:
        raise UnavailableError(f"Cannot reach {path} ({error.strerror}). Run this inside a roost machine.") from None
    link = await Link.dial(pipe, Services())
    try:
        yield link
        await link.drain()
    finally:
        link.close()
        await link.closed()


@contextlib.asynccontextmanager
async def open_host(request: Request) -> AsyncIterator[Stream]:
    """One stream to the host. Read its answer before leaving, or the end of what was written may be lost."""
    async with host_link() as link:
        with link.open(request) as stream:
            yield stream


@overload
async def call_host(request: Request, reply: None = None) -> None: ...
@overload
async def call_host(request: Request, reply: type[T]) -> T: ...
@overload
async def call_host(request: Request, reply: Any) -> Any: ...
async def call_host(request: Request, reply: Any = None) -> Any:
    async with host_link() as link:
        return await link.call(request, reply)
