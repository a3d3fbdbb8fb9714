"""The entry point: it imports only the command that is run, and turns errors into one sentence."""

import importlib
import platform
import sys

import click

from roost_vm.errors import RoostError

COMMANDS = {
    "agent": "agents:agent",
    "approve": "conversations:approve",
    "attach": "attach:attach",
    "backup": "backup:backup",
    "checkpoint": "machine:checkpoint",
    "connect": "connect:connect",
    "conversation": "conversation:conversation",
    "conversations": "conversations:conversations",
    "cp": "cp:cp",
    "doctor": "doctor:doctor",
    "dotfiles": "environment:dotfiles",
    "egress": "egress:egress",
    "env": "environment:env",
    "exec": "execute:execute",
    "failures": "conversations:failures",
    "image": "image:image",
    "login": "login:login",
    "logout": "login:logout",
    "machine": "machine:machine_group",
    "node": "node:node",
    "off": "off:off",
    "pair": "users:pair",
    "pool": "pool:pool_group",
    "preview": "preview:preview",
    "provider": "provider:provider",
    "reset": "machine:reset",
    "restore": "backup:restore",
    "rule": "rule:rule",
    "schedule": "schedule:schedule",
    "secret": "secret:secret",
    "send": "send:send",
    "service": "service:service",
    "sleep": "machine:sleep",
    "ssh-config": "ssh_config:ssh_config",
    "ssh-key": "ssh_key:ssh_key",
    "ssh-proxy": "ssh_proxy:ssh_proxy",
    "status": "machine:status",
    "terminal": "terminal:terminal",
    "token": "users:token",
    "up": "up:up",
    "user": "users:user",
    "webhook": "conversations:webhook",
}
"""Each command's module in this package, and its name there."""
SERVER_COMMANDS = (
    *("backup", "doctor", "image", "node", "off", "pair", "pool"),
    *("restore", "service", "token", "up", "user"),
)
"""These need Linux. The others are clients, and must import nothing that does."""


def _needs_linux(name: str) -> click.Command:
    def refuse() -> None:
        raise RoostError(
            f"`roost {name}` belongs on the server, which needs Linux. Here, run the server with `docker compose up` "
            "or in a Linux VM (docs/operators/install.md)."
        )

    anything = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, anything, refuse, help="Runs on the server, which needs Linux.")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name in SERVER_COMMANDS and platform.system() != "Linux":
            return _needs_linux(cmd_name)
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"roost_server.cli.{module}"), name)
        return command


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
