"""`roost image`: build and tidy the images that VMs boot from."""

import asyncio
import dataclasses

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from roost_server.machines.drivers.vms import make_images, profiles
from roost_server.sections import load_settings
from roost_vm.image.architecture import architecture_named
from roost_vm.image.builder import Image, Images
from roost_vm.image.profile import DEFAULT


class ShownProgress:
    """A row for each part that is being built. Where there is no terminal, a line as each starts and ends."""

    def __init__(self) -> None:
        columns = (
            SpinnerColumn(finished_text="✓"),
            TextColumn("{task.description:8}"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
        )
        console = Console(stderr=True)
        self.display = Progress(*columns, console=console, disable=not console.is_terminal)
        self._rows: dict[str, TaskID] = {}

    def update(self, part: str, detail: str) -> None:
        if part not in self._rows:
            self._rows[part] = self.display.add_task(part, total=1, detail="")
            self._print(f"{part}: building")
        self.display.update(self._rows[part], detail=detail)

    def finished(self, part: str) -> None:
        self.display.update(self._rows[part], completed=1, detail="")
        self._print(f"{part}: built")

    def _print(self, line: str) -> None:
        if self.display.disable:
            click.echo(line, err=True)


@click.group()
def image() -> None:
    """Build and tidy the images that VMs boot from."""


@image.command()
@click.option("--profile", default=DEFAULT, show_default=True, help="See `roost image profiles`.")
@click.option("--arch", metavar="NAME", help="x86_64 or aarch64. The default is this computer's.")
@click.option("--refresh", is_flag=True, help="Start again from Debian's current packages, for their security fixes.")
def build(profile: str, arch: str | None, refresh: bool) -> None:
    """Build whatever the cache lacks, and print the image's files."""
    progress = ShownProgress()
    images = make_images(load_settings(), architecture_named(arch), progress)
    images.profiles.load(profile)
    if refresh:
        images.refresh()
    built = asyncio.run(_build(images, profile, progress))
    for role, path in dataclasses.asdict(built).items():
        click.echo(f"{role:10}{path}")


async def _build(images: Images, profile: str, progress: ShownProgress) -> Image:
    if progress.display.disable:
        return await images.get(profile)
    with progress.display:
        return await images.get(profile)


@image.command("profiles")
def list_profiles() -> None:
    """List the profiles that can be built."""
    click.echo("\n".join(profiles(load_settings()).names()))


@image.command()
def prune() -> None:
    """Empty the cache of all that no running server uses. Sleeping machines keep what they need."""
    removed = make_images(load_settings()).cache.collect(unused_seconds=0)
    click.echo(f"Removed {len(removed)} cached parts.")
