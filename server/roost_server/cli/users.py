"""`roost user`, `roost pair` and `roost token`: accounts, from the server's own command line."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from roost_server.cli.banner import print_pairing
from roost_server.core import Core
from roost_server.sections import load_settings

T = TypeVar("T")


def with_core(work: Callable[[Core], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.AsyncExitStack() as lifetime:
            return await work(Core(load_settings(), lifetime))

    return asyncio.run(run())


@click.group()
def user() -> None:
    """Add, list and remove users."""


@user.command()
@click.argument("name")
@click.option("--admin", is_flag=True)
def add(name: str, admin: bool) -> None:
    """Add a user."""
    with_core(lambda core: core.accounts.add_user(name, admin=admin))


@click.command()
@click.argument("name")
def pair(name: str) -> None:
    """Print a one-time pairing link for a user."""

    async def work(core: Core) -> None:
        found = await core.accounts.user_named(name)
        print_pairing(core.site.url, found.name, await core.accounts.new_code(found.id))

    with_core(work)


@click.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a bearer token for a user."""

    async def work(core: Core) -> None:
        found = await core.accounts.user_named(name)
        click.echo((await core.accounts.add_device(found.id, "roost token")).token)

    with_core(work)
