"""`roost user`, `roost pair` and `roost token`: accounts, from the server's own command line."""

import click

from roost_server.accounts.accounts import CODE_SECONDS, INVITATION_SECONDS
from roost_server.cli.banner import pairing_text
from roost_server.cli.operator import OPERATOR, server_link, with_core
from roost_server.cli.options import confirm, yes_option
from roost_server.control import AskAddress, RemoveUser, control_link
from roost_server.core import Core
from roost_server.machines.catalog import default_driver
from roost_server.operations import sign_on

SANDBOX_WARNING = "Warning: sandboxes share this host's kernel. Add only people you trust, or use a VM driver."


@click.group()
def user() -> None:
    """Add, list and remove users."""


@user.command()
@click.argument("name")
@click.option("--admin", is_flag=True, help="Let the user manage users, budgets and machines.")
def add(name: str, admin: bool) -> None:
    """Add a user."""

    async def work(core: Core) -> None:
        added = await core.accounts.add_user(name, admin=admin)
        await core.audit.record(OPERATOR, "user.add", f"{added.name} admin={admin}")
        click.echo(f"Added {added.name}. `roost pair {added.name}` gives a link for their first device.")
        if await core.accounts.count_users() > 1 and default_driver(core.settings) == "sandbox":
            click.echo(SANDBOX_WARNING, err=True)

    with_core(work)


@user.command("list")
def list_users() -> None:
    """List the users."""
    for each in with_core(lambda core: core.accounts.users()):
        marks = [mark for mark, holds in (("admin", each.admin), ("suspended", each.suspended)) if holds]
        click.echo("\t".join([each.name, *marks]))


@user.command()
@click.argument("name")
@yes_option
def remove(name: str, yes: bool) -> None:
    """Remove a user for good, with their machine, conversations, secrets and memory."""
    found = with_core(lambda core: core.accounts.user_named(name))
    confirm(yes, f"This deletes {found.name} for good, with their machine, conversations, secrets and memory.")

    async def work(core: Core) -> None:
        async with server_link(core.settings) as link:
            await link.call(RemoveUser(found.id))
        await core.audit.record(OPERATOR, "user.remove", found.name)
        click.echo(f"Removed {found.name}.")

    with_core(work)


@user.command()
@click.argument("name")
def readmit(name: str) -> None:
    """Let a removed user come back by single sign-on, as a new user."""

    async def work(core: Core) -> None:
        await core.db.run(lambda session: sign_on.readmit(session, name))
        await core.audit.record(OPERATOR, "user.readmit", name)
        click.echo(f"{name} can sign in again.")

    with_core(work)


@click.command()
@click.argument("name")
@click.option("--invite", is_flag=True, help="Make the link last a week, not 15 minutes.")
def pair(name: str, invite: bool) -> None:
    """Print a one-time pairing link for a user."""

    async def work(core: Core) -> None:
        found = await core.accounts.user_named(name)
        async with control_link(core.settings.state_dir) as link:
            url = await link.call(AskAddress(), str) if link else core.site.url
        code = await core.accounts.new_code(found.id, INVITATION_SECONDS if invite else CODE_SECONDS)
        await core.audit.record(OPERATOR, "user.invite", found.name)
        click.echo(pairing_text(url, found.name, code), color=True)

    with_core(work)


@click.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a bearer token for a user. It shows among their devices, where it can be revoked."""

    async def work(core: Core) -> None:
        found = await core.accounts.user_named(name)
        login = await core.accounts.add_device(found.id, "roost token")
        await core.audit.record(OPERATOR, "device.token", found.name)
        click.echo(login.token)

    with_core(work)
