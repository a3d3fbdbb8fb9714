"""HTML as text that a model can read: headings, lists and links in Markdown's manner."""

import contextlib
import re
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import urljoin

_UNSEEN = frozenset({"script", "style", "template", "svg", "iframe", "title"})
_PARAGRAPHS = frozenset({"p", "pre", "table", "ul", "ol", "dl", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"})
_LINES = frozenset({
    "br", "div", "li", "tr", "dt", "dd", "hr", "section", "article", "header", "footer", "nav", "main", "aside",
    "form", "figure", "option", "summary",
})  # fmt: skip
MAX_LINK_CHARS = 2000
MAX_TEXT_CHARS = 4_000_000


class Document(NamedTuple):
    title: str
    text: str


def read_html(html: str, base_url: str = "") -> Document:
    reader = _Reader(base_url[:MAX_LINK_CHARS])
    # Never closed: some releases of the parser take quadratic time over an unfinished tail.
    with contextlib.suppress(AssertionError):  # Its answer to a malformed `<![`.
        reader.feed(html + "<p>")
    text = "\n".join(line.rstrip() for line in "".join(reader.pieces).split("\n"))
    return Document(" ".join("".join(reader.title).split()), re.sub(r"\n{3,}", "\n\n", text).strip())


class _Reader(HTMLParser):
    def __init__(self, base_url: str) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self.title: list[str] = []
        self._base_url = base_url
        self._unseen: str | None = None
        self._verbatim = False
        self._link: str | None = None
        self._room = MAX_TEXT_CHARS

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen or tag in _UNSEEN:
            self._unseen = self._unseen or tag
            return
        self._break(tag)
        attributes = dict(attrs)
        if tag == "a":
            self._end_link()
            self._link = self._target(attributes.get("href") or "")
            self._add("[" if self._link else "")
        elif tag == "img":
            self.handle_data(attributes.get("alt") or "")
        elif tag == "li":
            self._add("- ")
        elif tag in ("td", "th") and not self.pieces[-1].endswith("\n"):
            self._add(" | ")
        elif tag in _PARAGRAPHS and tag[0] == "h":
            self._add("#" * int(tag[1]) + " ")
        self._verbatim |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = None if tag == self._unseen else self._unseen
            return
        if tag == "a":
            self._end_link()
        self._verbatim &= tag != "pre"
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen == "title":
            self.title.append(data)
        elif not self._unseen and self._verbatim:
            self._add(data)
        elif not self._unseen:
            text = re.sub(r"\s+", " ", data)
            self._add(text.lstrip() if self.pieces[-1].endswith(("\n", " ", "[")) else text)

    def _break(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self._add("\n\n")
        elif tag in _LINES and not self.pieces[-1].endswith("\n"):
            self._add("\n")

    def _end_link(self) -> None:
        if self._link:
            self._add(f"]({self._link})")
        self._link = None

    def _target(self, href: str) -> str | None:
        try:
            url = urljoin(self._base_url, href.strip())
        except ValueError:
            return None
        followable = url.startswith(("http://", "https://", "mailto:")) and href and not href.startswith("#")
        return url if followable and len(url) <= MAX_LINK_CHARS else None

    def _add(self, text: str) -> None:
        if text and self._room > 0:
            self._room -= len(text)
            self.pieces.append(text)
