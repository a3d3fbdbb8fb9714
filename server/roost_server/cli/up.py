"""`roost up`: run the server."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable

import click
import uvloop

from roost_server.assembly import run_server
from roost_server.cli.address import load_served_settings, obstacles
from roost_server.cli.banner import pairing_text
from roost_server.cli.logs import start_logging
from roost_server.cli.serving import serving_options
from roost_server.deploy.systemd import host_is_stopping, notify_ready, take_notify_address
from roost_server.http.settings import GatewaySettings
from roost_server.machines.checks import check_bucket, check_driver
from roost_server.machines.drivers.catalog import default_driver
from roost_server.settings import Settings
from roost_server.standby.fitness import can_hand_over, doubts, open_lock, require_fit, setup_of
from roost_server.standby.keeper import Keeper
from roost_server.store.disk import make_state_dir
from roost_server.store.settings import StoreSettings
from roost_vm.errors import RoostError

log = logging.getLogger(__name__)

FIRST_USER = "owner"
DRIVER_NOTES = {
    "sandbox": (
        "Machines are sandboxes: they share this host's kernel, and have no sudo or apt. "
        "`roost machine upgrade` gives yours both, and `--driver container` every new one."
    ),
    "container": "Machines are containers: they have sudo and apt, and share this host's kernel.",
}


@click.command()
@serving_options
def up(**flags: object) -> None:
    """Run the server, and print a pairing link."""
    settings = load_served_settings(**flags)
    start_logging(settings.section(GatewaySettings))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    systemd, standby = take_notify_address(), settings.section(StoreSettings).standby

    def ready() -> None:
        if systemd:
            notify_ready(systemd)

    def gateway(term: int | None, answers: Callable[[], None]) -> None:
        uvloop.run(_serve(settings, term, answers, bool(systemd)))

    if standby:
        _prepare_standby(settings)
    if not can_hand_over(settings):
        gateway(None, ready)
        return
    make_state_dir(settings.state_dir)
    gc.freeze()  # Or each child would walk, and so copy, all that was imported, while users wait for it.
    with open_lock(settings) as lock:
        sys.exit(Keeper(lock, setup_of(settings), gateway, ready).run(standby))


def _prepare_standby(settings: Settings) -> None:
    """Show now what would spoil a takeover. This also imports the fleet's libraries, so that a takeover need not."""
    require_fit(settings)
    uvloop.run(check_driver(settings))
    for doubt in doubts(settings):
        log.warning("%s", doubt.text)


async def _serve(settings: Settings, term: int | None, answers: Callable[[], None], systemd: bool) -> None:
    stopping = asyncio.Event()
    async with run_server(settings, term=term) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        accounts = server.accounts
        if not await accounts.count_users():
            await accounts.add_user(FIRST_USER, admin=True)
        url = server.site.url
        banner = [f"roost is listening at {url}"]
        if systemd or "NOMAD_ALLOC_ID" in os.environ:
            banner.append("Others may read this log, so it has no pairing link: `roost pair` prints one.")
        elif settings.section(StoreSettings).standby:
            banner.append("A takeover runs unattended, so it prints no pairing link: `roost pair` prints one.")
        elif admin := next((user for user in await accounts.users() if user.admin), None):
            banner.append(pairing_text(url, admin.name, await accounts.new_code(admin.id)))
        banner += obstacles(settings.section(GatewaySettings), url)
        if note := DRIVER_NOTES.get(default_driver(settings)):
            banner.append(note)
        click.echo("\n".join(banner), color=True)  # In one piece, for a script that waits for its first line.
        answers()
        server.tasks.spawn(_report_bucket(settings))
        # What start-up made lives for ever. Walking it in every full collection would show as pauses in a terminal.
        gc.collect()
        gc.freeze()
        await stopping.wait()
        if systemd and host_is_stopping():
            server.machines.keep_sandboxes = False  # Frozen, their programs would be killed unasked.


async def _report_bucket(settings: Settings) -> None:
    """A bucket that fails does not stop the server, since all but memory works without it."""
    try:
        for finding in await check_bucket(settings):
            log.info("%s", finding.text)
    except RoostError as error:
        log.error("Memory cannot be saved. %s", error)
