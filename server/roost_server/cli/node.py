"""`roost node`: what Nomad runs on the nodes of a fleet."""

import asyncio
import os
import signal
from functools import partial

import click
import uvloop

from roost_server.cli.logs import start_logging
from roost_server.http.settings import GatewaySettings
from roost_server.machines.drivers.catalog import make_drivers
from roost_server.machines.fleet import node_folder
from roost_server.machines.fleet.runner import Runner
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_server.store.disk import make_state_dir
from roost_vm.errors import RoostError
from roost_vm.guest.dial import Dialler, Pace
from roost_vm.link.messages.dial import TokenRefusedError
from roost_vm.link.messages.fleet import Identity
from roost_vm.tasks import first_of

PACE = Pace(open_seconds=5, ping_seconds=2, pong_seconds=8, longest_pause_seconds=1)
"""A gateway that takes over gives up a machine whose runner is late, even if the last one died without a word."""


@click.group()
def node() -> None:
    """What Nomad runs on the nodes of a fleet."""


@node.command()
@click.option("--fence", type=int, required=True, help="The number of this run of the machine.")
@click.option("--node-id", required=True, help="Nomad's id of this node.")
@click.option("--node-name", required=True, help="What users are told that it is called.")
def run(fence: int, node_id: str, node_name: str) -> None:
    """Run one machine for the gateway at ROOST_URL. ROOST_TOKEN is the job's single-use ticket."""
    url, ticket = os.environ.get("ROOST_URL"), os.environ.pop("ROOST_TOKEN", None)
    if not (url and ticket):
        raise RoostError("A runner needs ROOST_URL and ROOST_TOKEN, which the gateway puts in its job.")
    settings = load_settings()
    make_state_dir(settings.state_dir)
    start_logging(settings.section(GatewaySettings))
    uvloop.run(_run(settings, Identity(fence, node_id, node_name), url, ticket))


async def _run(settings: Settings, identity: Identity, url: str, ticket: str) -> None:
    runner = Runner(identity, make_drivers(settings), settings.state_dir / "machines")
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, runner.unwanted.set)
    dialler = Dialler(url, ticket, runner.serve, partial(click.echo, err=True), PACE)
    try:
        await first_of(runner.finished(), dialler.run())
    except TokenRefusedError:
        raise RoostError("The gateway has given this run up, so its disk is not saved from here.") from None
    finally:
        await runner.close()


@node.command()
@click.option("--days", type=click.FloatRange(0), default=8, show_default=True, help="How long a disk may lie unused.")
def prune(days: float) -> None:
    """Delete this node's disks and snapshots that are unused and saved in S3."""
    folder = load_settings().state_dir / "machines"
    removed, kept = uvloop.run(node_folder.prune(folder, days * 86400))
    click.echo(f"Removed {len(removed)} disk{'s' * (len(removed) != 1)}.")
    for machine_id in kept:
        click.echo(f"Kept {folder / machine_id}: it has work that was never saved.")
