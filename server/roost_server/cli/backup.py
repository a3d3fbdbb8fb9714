"""`roost backup` and `roost restore`."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import uvloop
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TimeRemainingColumn

from roost_server.backup import restore as restoring
from roost_server.cli.operator import Operator, as_operator, server_link
from roost_server.control import Backup, BackupProgress
from roost_server.sections import load_settings
from roost_vm.errors import NotFoundError, RoostError, UnavailableError
from roost_vm.link import Link

LINE_SECONDS = 5


@contextlib.contextmanager
def _showing(verb: str) -> Iterator[Callable[[BackupProgress], None]]:
    """A bar for each part or, where standard error is no terminal, a line as each starts and every few seconds."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bars, rows, last_line = Progress(*columns, console=console), dict[str, TaskID](), 0.0

    def show(now: BackupProgress) -> None:
        nonlocal last_line
        if is_new := now.part not in rows:
            rows[now.part] = bars.add_task(f"{verb} {now.part}", total=None)
        bars.update(rows[now.part], completed=now.done_bytes, total=now.total_bytes)
        if not console.is_terminal and (is_new or time.monotonic() > last_line + LINE_SECONDS):
            last_line = time.monotonic()
            share = f": {now.done_bytes / now.total_bytes:.0%} of {decimal(now.total_bytes)}" if now.total_bytes else ""
            click.echo(f"{verb} {now.part}{share}", err=True)

    with bars if console.is_terminal else contextlib.nullcontext():
        yield show


async def _write(link: Link, request: Backup) -> int:
    with link.open(request) as stream, _showing("Saving") as show:
        try:
            news = await stream.receive(BackupProgress | int)
        except NotFoundError:
            raise RoostError("The running server is an older release. Restart or stop it, then back up.") from None
        while isinstance(news, BackupProgress):
            show(news)
            news = await stream.receive(BackupProgress | int)
    if news is None:
        raise UnavailableError("The server stopped before the backup was whole. Run this again.")
    return int(news)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--recipient", "-r", "recipients", multiple=True, metavar="KEY", help="Encrypt to this age or SSH public key."
)
def backup(file: Path, recipients: tuple[str, ...]) -> None:
    """Write users, devices, secrets, conversations, disks and memory to FILE. The server may be running."""

    async def work(operator: Operator) -> None:
        if not await operator.accounts.count_users():
            raise RoostError(f"There is no server with users in {operator.settings.state_dir}. Check ROOST_STATE_DIR.")
        async with server_link(operator.settings) as link:
            count = await _write(link, Backup(str(file.absolute()), list(recipients)))
        await operator.record("server.backup", str(file.absolute()))
        privacy = "It is encrypted." if recipients else "It holds every secret: keep it private."
        click.echo(f"Wrote {file}, with {count} disk{'s' * (count != 1)}. {privacy}")

    as_operator(work)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--identity",
    "-i",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The file with the private key of an encrypted backup.",
)
def restore(file: Path, identity: Path | None) -> None:
    """Bring a backup into an empty server."""
    settings = load_settings()
    with _showing("Restoring") as show:
        manifest = uvloop.run(restoring.restore(settings, file, identity, show))
    taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.created_at))
    click.echo(f"Restored the backup of {taken} into {settings.state_dir}. Start the server with `roost up`.")
    if (old := settings.state_dir / "roost.toml.restored").exists():
        click.echo(f"Its settings are in {old}, and not in use.")
