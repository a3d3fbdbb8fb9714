"""Showing a pairing code."""

import io
import sys

import segno

from roost_server.accounts.codes import pairing_link
from roost_server.http.reach import phone_reach


def pairing_text(url: str, name: str, code: str) -> str:
    link, reach, text = pairing_link(url, code), phone_reach(url), io.StringIO()
    text.write(f"\nPair a device as {name}. The link works once:\n\n    {link}\n\nOr type {code} in the app.\n")
    if reach.reachable:
        text.write("\n")
        segno.make_qr(link).terminal(text, compact=sys.stdout.encoding.lower().startswith("utf"))
    if reach.advice:
        text.write(f"\n{reach.advice}\n")
    return text.getvalue()
