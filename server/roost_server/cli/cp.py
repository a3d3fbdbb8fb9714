"""`roost cp`: copies files and folders to and from the machine."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from roost_server.cli.client import Client
from roost_server.cli.copying import Copy, Download, FileCopy, Upload
from roost_server.cli.options import machine_option
from roost_vm.errors import RoostError, UnavailableError

FILES_AT_ONCE = 4


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("destination", metavar="DST")
@machine_option
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
@click.option("-r", "-R", "recursive", is_flag=True, hidden=True)  # Out of habit: folders are always copied.
def cp(sources: tuple[str, ...], destination: str, machine: str | None, quiet: bool, recursive: bool) -> None:
    """Copy files and folders. `:PATH` is on the machine, relative to your home there."""
    to_machine = destination.startswith(":")
    if any(source.startswith(":") == to_machine for source in sources):
        raise RoostError("Exactly one side must be on the machine, as in `roost cp notes.txt :` or `roost cp :src .`.")
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    problems: list[str] = []

    def complain(error: Exception) -> None:
        text = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error)
        problems.append("".join(char if char.isprintable() else "?" for char in text))
        console.print(f"roost: {problems[-1]}")

    copy: Copy = (Upload if to_machine else Download)(Client.from_environment(), machine, complain)
    files = copy.plan([source.removeprefix(":") for source in sources], destination.removeprefix(":"))
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, disable=quiet or not console.is_terminal) as progress:
        copy.keep_times(_copy_files(copy, files, progress))
    if problems:
        sys.exit(1)


def _copy_files(copy: Copy, files: list[FileCopy], progress: Progress) -> list[FileCopy]:
    """Return those that arrived."""
    bar = progress.add_task(
        f"{len(files)} file{'' if len(files) == 1 else 's'}", total=sum(each.size for each in files)
    )
    stopping = threading.Event()
    copied: list[FileCopy] = []

    def advance(size: int) -> None:
        if stopping.is_set():
            raise UnavailableError("Interrupted.")
        progress.advance(bar, size)

    def copy_one(file: FileCopy) -> None:
        with copy.carrying_on():
            copy.transfer(file, advance)
            copied.append(file)

    pool = ThreadPoolExecutor(FILES_AT_ONCE)
    try:
        list(pool.map(copy_one, files))
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
    return copied
