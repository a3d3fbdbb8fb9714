"""Options that several client commands take."""

import re
import sys

import click

from roost_vm.errors import RoostError

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

machine_option = click.option("--machine", metavar="NAME", help="One of your machines. The default is the primary one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
discard_option = click.option("--discard-memory", is_flag=True, help="Go ahead even if memory cannot be saved first.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


def confirm(yes: bool, consequence: str, flag: str = "--yes") -> None:
    """Ask at a terminal, and elsewhere need the flag."""
    if not yes and not sys.stdin.isatty():
        raise RoostError(f"{consequence} Add {flag} to go ahead.")
    if not yes:
        click.confirm(f"{consequence} Go ahead?", abort=True)


def seconds_of(text: str, option: str, most: int) -> int:
    given = re.fullmatch(r"([0-9]{1,9})([smhd])", text)
    seconds = int(given[1]) * UNIT_SECONDS[given[2]] if given else 0
    if not 0 < seconds <= most:
        raise RoostError(f"{option} takes a time like 15m, 8h or 7d, up to {most // 86400}d.")
    return seconds
