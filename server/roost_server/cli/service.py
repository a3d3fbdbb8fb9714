"""`roost service`: run the server under systemd, so that it survives logout and reboot."""

import os
import sys
from pathlib import Path

import click

from roost_server.cli.off import turn_machines_off
from roost_server.cli.pool import create_for_new_server
from roost_server.cli.serving import as_arguments, serving_options
from roost_server.deploy.lasting import lacks, supply, time_to_stop
from roost_server.deploy.systemd import UNIT, Systemd
from roost_server.deploy.unit import MARK, environment_text, unit_text
from roost_server.sections import load_settings
from roost_server.store.disk import make_state_dir, state_lock, write_private
from roost_vm.errors import ConflictError, NotFoundError, RoostError


@click.group()
def service() -> None:
    """Run the server under systemd: as a system unit for root, and as a user unit for anyone else."""


@service.command()
@serving_options
@click.option("--no-pool", is_flag=True, help="Make no pool, which a new server of root's on ext4 otherwise gets.")
def install(no_pool: bool, **flags: object) -> None:
    """Start `roost up` with these flags now and at each boot. This shell's ROOST_* variables and model key are kept."""
    settings = load_settings(**flags)
    systemd = _systemd()
    unit_file, environment_file = systemd.unit_file, systemd.unit_file.with_suffix(".env")
    make_state_dir(settings.state_dir)
    if not systemd.is_active():
        with state_lock(settings.state_dir):  # Raises if a `roost up` in a terminal would keep the unit out.
            pass
        if not no_pool:
            create_for_new_server(settings)
    if not systemd.system:
        systemd.linger()
        for each in lacks(settings):
            click.echo(f"{each.harm} Mending that with sudo:\n  {each.script}")
            supply(each)
        if lack := time_to_stop():
            raise RoostError(
                f"{lack.harm} Remove the TimeoutStopSec that `systemctl cat user@{os.geteuid()}` ends with."
            )
    command = [sys.executable, "-P", "-m", "roost_server", "up", *as_arguments(flags)]
    unit = unit_text(command, Path.cwd(), environment_file, system=systemd.system, version=systemd.version())
    folders = {"ROOST_STATE_DIR": str(settings.state_dir), "ROOST_CACHE_DIR": str(settings.cache_dir)}
    try:
        unit_file.parent.mkdir(parents=True, exist_ok=True)
        write_private(environment_file, os.fsencode(environment_text(os.environ | folders)))
        write_private(unit_file, unit.encode())
        unit_file.chmod(0o644)
    except OSError as error:
        raise RoostError(f"Cannot write {unit_file}: {error.strerror}.") from None
    systemd.control("daemon-reload")
    systemd.control("enable", UNIT)
    click.echo(f"Wrote {unit_file}. Starting roost; a first start with VMs builds their image, which takes minutes.")
    try:
        systemd.control("restart", UNIT)
    except RoostError:
        words = systemd.last_words()
        systemd.control("disable", "--now", UNIT)  # Or it would fail again every few seconds.
        raise RoostError(f"The unit did not start, and is off. Mend this and install again:\n{words}") from None
    click.echo(f"roost is running, with its state in {settings.state_dir}.")
    click.echo("`roost pair NAME` gives a pairing link; the first user is owner.")
    click.echo(f"Its log: {' '.join(systemd.log_command)}")


@service.command()
def uninstall() -> None:
    """Stop the unit, turn machines off, and remove it. Users, machines and their files stay."""
    systemd = _systemd()
    if not systemd.unit_file.exists():
        raise NotFoundError(f"There is no unit at {systemd.unit_file}. Run this as the user who installed it.")
    systemd.control("disable", "--now", UNIT)
    systemd.unit_file.unlink()
    systemd.unit_file.with_suffix(".env").unlink(missing_ok=True)
    systemd.control("daemon-reload")
    click.echo("Stopped and removed the unit. Users, machines and their files stay.")
    if (load_settings().state_dir / "machines").is_dir():
        turn_machines_off()


def _systemd() -> Systemd:
    systemd = Systemd(system=os.geteuid() == 0)
    if systemd.unit_file.exists() and not systemd.unit_file.read_bytes().startswith(MARK.encode()):
        raise ConflictError(f"roost did not write {systemd.unit_file}, and leaves it alone. Move it away first.")
    return systemd
