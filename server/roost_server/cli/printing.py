"""Tables and JSON, as every command prints them."""

import re
from collections.abc import Iterable, Sequence

import click
import msgspec


def printable(text: str) -> str:
    """What a machine says must not steer the terminal that shows it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [heading, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
