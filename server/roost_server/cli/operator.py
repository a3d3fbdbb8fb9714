"""What the commands that run on the server itself share. They work whether or not `roost up` is running."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import uvloop

from roost_server.control import control_link
from roost_server.core import Core
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_vm.link import Link

T = TypeVar("T")

OPERATOR = "operator"
"""The actor, in the audit log, of these commands."""


def with_core(work: Callable[[Core], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.AsyncExitStack() as lifetime:
            return await work(Core(load_settings(), lifetime))

    return uvloop.run(run())


@contextlib.asynccontextmanager
async def server_link(settings: Settings) -> AsyncIterator[Link]:
    """A link to the running server's control services, or to those of one opened for the occasion."""
    async with control_link(settings.state_dir) as link:
        if link:
            yield link
            return
    from roost_server.assembly import open_server

    async with open_server(settings), control_link(settings.state_dir) as link:
        assert link
        yield link
