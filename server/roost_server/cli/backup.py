"""`roost backup` and `roost restore`."""

import time
from pathlib import Path

import click
import uvloop

from roost_server.backup import restore as restoring
from roost_server.cli.operator import Operator, as_operator, server_link
from roost_server.control import Backup
from roost_server.sections import load_settings
from roost_vm.errors import RoostError


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write users, devices, secrets, conversations, disks and memory to FILE. The server may be running."""

    async def work(operator: Operator) -> None:
        if not await operator.accounts.count_users():
            raise RoostError(f"There is no server with users in {operator.settings.state_dir}. Check ROOST_STATE_DIR.")
        async with server_link(operator.settings) as link:
            count = await link.call(Backup(str(file.absolute())), int)
        await operator.record("server.backup", str(file.absolute()))
        click.echo(f"Wrote {file}, with {count} disk{'s' * (count != 1)}. It holds every secret: keep it private.")

    as_operator(work)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def restore(file: Path) -> None:
    """Bring a backup into an empty server."""
    settings = load_settings()
    manifest = uvloop.run(restoring.restore(settings, file))
    taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.created_at))
    click.echo(f"Restored the backup of {taken} into {settings.state_dir}. Start the server with `roost up`.")
    if (old := settings.state_dir / "roost.toml.restored").exists():
        click.echo(f"Its settings are in {old}, and not in use.")
