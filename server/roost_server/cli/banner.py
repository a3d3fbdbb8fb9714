"""Showing a pairing code."""

import click

from roost_server.accounts.codes import pairing_link


def print_pairing(url: str, name: str, code: str) -> None:
    click.echo(f"Pair a device as {name}: {pairing_link(url, code)}")
