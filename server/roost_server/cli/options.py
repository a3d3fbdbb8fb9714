"""Options that several client commands take."""

import sys

import click

from roost_vm.errors import RoostError

machine_option = click.option("--machine", metavar="NAME", help="One that you added. The default is your primary one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


def confirm(yes: bool, consequence: str, flag: str = "--yes") -> None:
    """Ask at a terminal, and elsewhere need the flag."""
    if not yes and not sys.stdin.isatty():
        raise RoostError(f"{consequence} Add {flag} to go ahead.")
    if not yes:
        click.confirm(f"{consequence} Go ahead?", abort=True)
