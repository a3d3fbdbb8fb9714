"""Checks on an address that a user or a model gave, and on how much comes back from it."""

import re

import aiohttp
from yarl import URL

from roost_harness.text import headline
from roost_vm.errors import RoostError


def web_address(text: str, *, https_only: bool = False) -> URL:
    text = text.strip()
    try:
        url = URL(text if re.match(r"[\w+.-]*://", text) else f"https://{text}")
        usable = url.host and url.port and (url.scheme == "https" or (url.scheme == "http" and not https_only))
    except ValueError:
        usable = False
    if not usable:
        raise RoostError(f"{headline(text, 80)!r} is not an address like https://example.com/page.")
    if url.user is not None or url.password is not None:
        raise RoostError("The address has a login in it. Leave that out.")
    return url.with_fragment(None)


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while len(body) < limit and (chunk := await response.content.read(limit - len(body))):
        body += chunk
    return bytes(body)
