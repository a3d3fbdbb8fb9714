"""The entry point: it imports only the command that is run, and turns errors into one sentence."""

import importlib
import sys
from pathlib import Path

import click

from roost_vm.errors import RoostError


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for path in Path(__file__).parent.glob("*.py") for name in _commands(path))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for path in Path(__file__).parent.glob("*.py"):
            if f"def {cmd_name.replace('-', '_')}" in (text := path.read_text()) or f'"{cmd_name}"' in text:
                if command := _commands(path).get(cmd_name):
                    return command
        return None


def _commands(path: Path) -> dict[str, click.Command]:
    if path.stem in ("main", "__main__", "__init__") or "@click." not in path.read_text():
        return {}
    found = [
        c
        for c in vars(importlib.import_module(f"roost_server.cli.{path.stem}")).values()
        if isinstance(c, click.Command)
    ]
    inner = [sub for group in found if isinstance(group, click.Group) for sub in group.commands.values()]
    return {command.name or "": command for command in found if command not in inner}


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="roost")
def roost() -> None:
    """A persistent machine with a terminal and an agent for each user, reachable from a phone."""


def main() -> None:
    try:
        roost(prog_name="roost")
    except RoostError as error:
        message = "".join(char if char.isprintable() or char == "\n" else " " for char in str(error))
        click.echo(f"roost: {message}", err=True)
        sys.exit(1)
