"""`roost pool`: move the machines' disks into a pool, or out of it."""

from collections.abc import Callable, Coroutine
from typing import Any

import click
import uvloop

from roost_server.cli.off import turn_machines_off
from roost_server.cli.options import confirm, yes_option
from roost_server.machines.disks import pooling
from roost_server.machines.drivers.catalog import default_driver
from roost_server.sections import load_settings
from roost_server.settings import Settings
from roost_server.store.disk import make_state_dir, state_lock
from roost_server.store.pool import Pool
from roost_vm.errors import RoostError

MADE = "Machines' disks are in the pool {}, where forks and checkpoints share blocks. `roost pool remove` undoes this."


@click.group("pool")
def pool_group() -> None:
    """Make forks and checkpoints cheap on ext4, by keeping disks on XFS in a file. Needs root, and a stopped server."""


@pool_group.command()
@yes_option
def create(yes: bool) -> None:
    """Make the pool, and move every disk and checkpoint into it."""
    pool = Pool(load_settings().state_dir)
    if not pool.holds_disks:
        if reason := pooling.obstacle(pool):
            raise RoostError(reason)
        make_state_dir(pool.state_dir)
        _move(pool, pooling.move_in, yes)
    click.echo(MADE.format(pool.image))


@pool_group.command()
@yes_option
def remove(yes: bool) -> None:
    """Move every disk and checkpoint back to the state folder's own file system, and delete the pool."""
    pool = Pool(load_settings().state_dir)
    if pool.holds_disks:
        _move(pool, pooling.move_out, yes)
    click.echo(f"Machines' disks are in {pool.machines}, and in no pool.")


def create_for_new_server(settings: Settings) -> None:
    """Where that ends nobody's programs. A host that can have no pool does without."""
    pool = Pool(settings.state_dir)
    try:
        if pool.holds_disks or default_driver(settings) in pooling.DRIVERS_ELSEWHERE or pooling.obstacle(pool):
            return
        if _has_machines(pool):
            click.echo("Each fork copies a whole disk here. To change that, stop roost and run `roost pool create`.")
            return
        with state_lock(pool.state_dir):
            uvloop.run(pooling.move_in(pool))
    except RoostError as error:
        click.echo(f"No pool was made, so each fork copies a whole disk. {error}")
    else:
        click.echo(MADE.format(pool.image))


def _has_machines(pool: Pool) -> bool:
    return pool.holds_disks or any(pool.machines.glob("*"))


def _move(pool: Pool, move: Callable[[Pool], Coroutine[Any, Any, None]], yes: bool) -> None:
    with state_lock(pool.state_dir):  # Raises while a server runs, before its users lose their programs.
        pass
    if _has_machines(pool):
        confirm(yes, "This ends the programs of every user, and copies all disks. Their files stay.")
        turn_machines_off()
        click.echo("Copying the disks. It is safe to break this off.")
    with state_lock(pool.state_dir):
        uvloop.run(move(pool))
