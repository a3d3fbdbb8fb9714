"""Adds `localhost.js` to a preview's pages, so that the addresses which apps hard-code lead into the machine."""

import re
from collections.abc import AsyncIterator
from importlib.resources import files

import msgspec
from aiohttp import web

from roost_server.previews.headers import Headers

PATH = "/.roost/localhost.js"
TAG = f'<script src="{PATH}"></script>'.encode()
SOURCE = files(__package__).joinpath("localhost.js").read_bytes()
MAX_OPENING_BYTES = 16 * 1024
MAX_LOOKS = 16
"""Each look reads the opening from its start, and a guest can send it a byte at a time."""
OPENING = re.compile(
    rb"""(?:\xef\xbb\xbf)? (?: \s | <!--.*?--> | <(?:!doctype|\?xml|html|head)(?=[\s>]) (?:"[^"]*"|[^">])* > )*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""What must stay ahead of the script: a script before the doctype would change how the page is laid out."""
WHOLE_TAG = re.compile(rb'(?!<!--)(?:"[^"]*"|[^">])*>')
UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def answer(port: int, neighbours: dict[str, int]) -> web.Response:
    """`neighbours` has the port behind the origin of each other preview of the machine."""
    body = SOURCE + b"leadIntoMachine(%d, %s);\n" % (port, msgspec.json.encode(neighbours))
    headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
    return web.Response(body=b"{\n%s}\n" % body, content_type="text/javascript", charset="utf-8", headers=headers)


def fits(status: int, headers: Headers) -> bool:
    """Whether an answer is a whole page that may be changed."""
    said = {name.lower(): value.lower() for name, value in headers}
    kind = said.get("content-type", "")
    return (
        status not in (204, 206, 304)
        and kind.startswith("text/html")
        and "utf-16" not in kind
        and "content-encoding" not in said
        and "no-transform" not in said.get("cache-control", "")
        and not said.get("content-disposition", "").startswith("attachment")
    )


async def added_to(page: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Holds back only the opening tags, so a page that streams still does."""
    start, looks = b"", 0
    async for chunk in page:
        start += chunk
        looks += b">" in chunk
        if len(start) > MAX_OPENING_BYTES or looks > MAX_LOOKS:
            break
        if b">" in chunk and WHOLE_TAG.match(start, _opening_length(start)):
            break
    at = _opening_length(start)
    yield start if start.startswith(UTF_16_MARKS) else start[:at] + TAG + start[at:]
    async for chunk in page:
        yield chunk


def _opening_length(start: bytes) -> int:
    found = OPENING.match(start, endpos=MAX_OPENING_BYTES)
    return found.end() if found else 0
