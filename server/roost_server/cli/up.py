"""`roost up`: run the server."""

import asyncio
import gc
import resource
import signal

import click
import uvloop

from roost_server.assembly import run_server
from roost_server.cli.banner import print_pairing
from roost_server.gateway.settings import GatewaySettings
from roost_server.logs import start_logging
from roost_server.machines.catalog import default_driver
from roost_server.sections import load_settings
from roost_server.settings import Settings

FIRST_USER = "owner"
SANDBOX_NOTE = (
    "Machines are sandboxes: they share this host's kernel, and have no sudo or apt. "
    "`--driver qemu` gives real VMs without KVM."
)


@click.command()
@click.option("--driver", help="firecracker, qemu or sandbox. The default is firecracker where KVM is usable.")
@click.option("--listen", metavar="HOST:PORT", help="The default is 127.0.0.1:7700.")
@click.option("--public-url", metavar="URL", help="The address that phones use.")
def up(**flags: object) -> None:
    """Run the server, and print a pairing link."""
    settings = load_settings(**{name: value for name, value in flags.items() if value is not None})
    start_logging(settings.section(GatewaySettings))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stopping = asyncio.Event()
    async with run_server(settings) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        accounts = server.core.accounts
        if not await accounts.count_users():
            await accounts.add_user(FIRST_USER, admin=True)
        click.echo(f"roost is listening at {server.core.site.url}")
        if admin := next((user for user in await accounts.users() if user.admin), None):
            print_pairing(server.core.site.url, admin.name, await accounts.new_code(admin.id))
        if default_driver(settings) == "sandbox":
            click.echo(SANDBOX_NOTE)
        # What start-up made lives for ever. Walking it in every full collection would show as pauses in a terminal.
        gc.collect()
        gc.freeze()
        await stopping.wait()
