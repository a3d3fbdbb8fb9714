"""Showing a pairing code."""

import sys

import click
import segno

from roost_server.accounts.codes import pairing_link
from roost_server.gateway.reach import phone_reach


def print_pairing(url: str, name: str, code: str) -> None:
    link, reach = pairing_link(url, code), phone_reach(url)
    click.echo(f"\nPair a device as {name}. The link works once:\n\n    {link}\n\nOr type {code} in the app.")
    if reach.reachable:
        click.echo()
        segno.make_qr(link).terminal(compact=sys.stdout.encoding.lower().startswith("utf"))
    click.echo(f"\n{reach.advice}\n" if reach.advice else "")
