"""The `web` namespace."""

import asyncio
import re
from typing import Annotated

import aiohttp
import msgspec

from roost_harness.text import headline, printable
from roost_server.egress.upstream import upstream_errors
from roost_server.tools.actions import Options, about, action
from roost_server.tools.context import Context
from roost_server.tools.fetching import read_up_to, web_address
from roost_server.tools.html_text import Document, read_html
from roost_vm.decoding import decode
from roost_vm.errors import RoostError

MAX_PAGE_BYTES = 3 * 1024 * 1024
FETCH_SECONDS = 90
HEADERS = {"User-Agent": "roost", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|xml|yaml|javascript)")
_OWN_CHARSET = re.compile(rb"""<(?:meta\s[^>]*charset|\?xml\s[^>]*encoding)\s*=\s*["']?(?!utf-16)([\w:.-]+)""", re.I)


class Read(Options):
    url: Annotated[str, about("The page's address.", max_length=8000)]
    offset: Annotated[int, about("Where in the text to start: an earlier result's next_offset.", ge=0)] = 0
    limit: Annotated[int, about("How many characters.", ge=1, le=200_000)] = 20_000


class Page(msgspec.Struct):
    url: str
    """After redirects."""
    status: int
    title: str
    text: str
    next_offset: int | None
    truncated: bool
    """The page is longer than roost reads."""


class Web:
    """Pages of the web, without scripts, cookies or logins."""

    @action(seconds=FETCH_SECONDS)
    async def read(self, context: Context, options: Read) -> Page:
        """Fetch a page as text, with its links."""
        url = web_address(options.url)
        async with context.egress.session(context.user_id) as session:
            with upstream_errors(url.host or ""):
                try:
                    response = await session.get(url, headers=HEADERS)
                except (aiohttp.TooManyRedirects, aiohttp.RedirectClientError):
                    raise RoostError(f"{url.host} redirects in a loop, or to something that is not a page.") from None
                async with response:
                    kind = response.content_type if "Content-Type" in response.headers else "text/html"
                    if not _TEXT_TYPE.fullmatch(kind):
                        raise RoostError(f"That is {headline(kind, 80)}, not text. Download it with curl.")
                    body = await read_up_to(response, MAX_PAGE_BYTES + 1)
        title, text = await asyncio.to_thread(_document, body, kind, response.charset, str(response.url))
        end = options.offset + options.limit
        next_offset, truncated = end if end < len(text) else None, len(body) > MAX_PAGE_BYTES
        return Page(str(response.url), response.status, title, text[options.offset : end], next_offset, truncated)


def _document(body: bytes, kind: str, charset: str | None, url: str) -> Document:
    if not charset and kind.endswith(("html", "xml")) and (own := _OWN_CHARSET.search(body[:2048])):
        charset = own[1].decode()
    text = decode(body, charset).replace("\r\n", "\n").replace("\r", "\n")
    title, text = read_html(text, url) if "html" in kind else ("", text)
    return Document(headline(title, 300), printable(text))
