"""`roost conversation`, whose commands are in a module for each subject."""

import click

from roost_server.cli import archive, shipping, steering, viewing


@click.group(commands=[*viewing.COMMANDS, *steering.COMMANDS, *archive.COMMANDS, *shipping.COMMANDS])
def conversation() -> None:
    """Act on one conversation. ID is its whole name, or four or more digits of its id."""
