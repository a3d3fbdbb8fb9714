"""`roost user`, `roost pair` and `roost token`: accounts, from the server's own command line."""

import click

from roost_server.accounts import sign_on
from roost_server.accounts.accounts import CODE_SECONDS, INVITATION_SECONDS
from roost_server.cli.banner import pairing_text
from roost_server.cli.operator import Operator, as_operator, server_link
from roost_server.cli.options import confirm, yes_option
from roost_server.control import AskAddress, RemoveUser, control_link
from roost_server.http.settings import GatewaySettings
from roost_server.http.site import Site
from roost_server.machines.drivers.catalog import default_driver
from roost_server.machines.settings import SHARED_KERNEL

SANDBOX_WARNING = "Warning: machines share this host's kernel. Add only people you trust, or use a VM driver."


@click.group()
def user() -> None:
    """Add, list and remove users."""


@user.command()
@click.argument("name")
@click.option("--admin", is_flag=True, help="Let the user manage users, budgets and machines.")
def add(name: str, admin: bool) -> None:
    """Add a user."""

    async def work(operator: Operator) -> None:
        added = await operator.accounts.add_user(name, admin=admin)
        await operator.record("user.add", f"{added.name} admin={admin}")
        click.echo(f"Added {added.name}. `roost pair {added.name}` gives a link for their first device.")
        if await operator.accounts.count_users() > 1 and default_driver(operator.settings) in SHARED_KERNEL:
            click.echo(SANDBOX_WARNING, err=True)

    as_operator(work)


@user.command("list")
def list_users() -> None:
    """List the users."""
    for each in as_operator(lambda operator: operator.accounts.users()):
        marks = [mark for mark, holds in (("admin", each.admin), ("suspended", each.suspended)) if holds]
        click.echo("\t".join([each.name, *marks]))


@user.command()
@click.argument("name")
@yes_option
def remove(name: str, yes: bool) -> None:
    """Remove a user for good, with their machine, conversations, secrets and memory."""
    found = as_operator(lambda operator: operator.accounts.user_named(name))
    confirm(yes, f"This deletes {found.name} for good, with their machine, conversations, secrets and memory.")

    async def work(operator: Operator) -> None:
        async with server_link(operator.settings) as link:
            await link.call(RemoveUser(found.id))
        await operator.record("user.remove", found.name)
        click.echo(f"Removed {found.name}.")

    as_operator(work)


@user.command()
@click.argument("name")
def readmit(name: str) -> None:
    """Let a removed user come back by single sign-on, as a new user."""

    async def work(operator: Operator) -> None:
        await operator.db.run(lambda session: sign_on.readmit(session, name))
        await operator.record("user.readmit", name)
        click.echo(f"{name} can sign in again.")

    as_operator(work)


@click.command()
@click.argument("name")
@click.option("--invite", is_flag=True, help="Make the link last a week, not 15 minutes.")
def pair(name: str, invite: bool) -> None:
    """Print a one-time pairing link for a user."""

    async def work(operator: Operator) -> None:
        found = await operator.accounts.user_named(name)
        async with control_link(operator.settings.state_dir) as link:
            url = await link.call(AskAddress(), str) if link else Site(operator.settings.section(GatewaySettings)).url
        code = await operator.accounts.new_code(found.id, INVITATION_SECONDS if invite else CODE_SECONDS)
        await operator.record("user.invite", found.name)
        click.echo(pairing_text(url, found.name, code), color=True)

    as_operator(work)


@click.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a bearer token for a user. It shows among their devices, where it can be revoked."""

    async def work(operator: Operator) -> None:
        found = await operator.accounts.user_named(name)
        login = await operator.accounts.add_device(found.id, "roost token")
        await operator.record("device.token", found.name)
        click.echo(login.token)

    as_operator(work)
