"""The parts of a mail as mail programs show them: its headers, its text and its attachments."""

import base64
import contextlib
import mimetypes
import re
from collections.abc import Iterator
from email.errors import MessageError
from email.message import EmailMessage
from email.parser import BytesParser
from email.policy import EmailPolicy
from itertools import islice
from typing import Any, cast

import msgspec

from roost_harness.text import headline, printable
from roost_server.tools.html_text import read_html
from roost_vm.decoding import decode, encoding_of

MAX_HEADER_CHARS = 2000
MAX_ATTACHMENTS = 100
MAX_TEXT_PARTS = 30
MALFORMED = (MessageError, ValueError, LookupError, AttributeError, TypeError, RecursionError)
"""What the standard parser raises on mail that breaks the rules."""
_MAILS = ("message/rfc822", "message/global")
_LABEL = re.compile(r"(?<==\?)[\w.:-]+(?=(?:\*[\w-]+)?\?[BbQq]\?)|(?<=\*=)[\w.:-]+(?=')")
"""In an encoded word, or in a parameter such as a file's name."""


class Attachment(msgspec.Struct):
    name: str
    type: str
    data: bytes


class _Policy(EmailPolicy):
    """Decodes headers as roost decodes other text."""

    def header_fetch_parse(self, name: str, value: str) -> Any:
        def codec(label: re.Match[str]) -> str:
            found = encoding_of(b"", label[0])
            return label[0] if found == "utf-8" or label[0].lower() == "us-ascii" else found

        text = decode(value.encode(errors="surrogateescape")).strip()
        return super().header_fetch_parse(name, _LABEL.sub(codec, text))


def parse(raw: bytes) -> EmailMessage:
    return cast(EmailMessage, BytesParser(policy=_Policy(refold_source="none", linesep="\r\n")).parsebytes(raw))


def header(message: EmailMessage, name: str, limit: int = MAX_HEADER_CHARS) -> str:
    try:
        return one_line(str(message.get(name, "")), limit)
    except MALFORMED:
        return one_line(raw_header(message, name), limit)


def raw_header(message: EmailMessage, name: str) -> str:
    return next((value for key, value in message.raw_items() if key.lower() == name.lower()), "")


def one_line(text: str, limit: int = MAX_HEADER_CHARS) -> str:
    return headline(decode(text.encode(errors="surrogateescape")), limit)


def text_of(message: EmailMessage) -> str:
    """Every part that is shown, in order: a list's footer and an attached mail too."""
    parts = list(islice(_shown(message), MAX_TEXT_PARTS + 1))
    texts = [_text(part) if isinstance(part, EmailMessage) else part for part in parts[:MAX_TEXT_PARTS]]
    texts += ["[The mail has more parts than roost reads.]"] * (len(parts) > MAX_TEXT_PARTS)
    return "\n\n".join(filter(None, texts))


def attachments_of(message: EmailMessage) -> list[Attachment]:
    return list(islice(_attached(message), MAX_ATTACHMENTS))


def _shown(part: EmailMessage) -> Iterator[EmailMessage | str]:
    if part.get_content_type() in _MAILS:
        for inner in _inside(part):
            named = ((name, header(inner, name)) for name in ("From", "To", "Cc", "Date", "Subject"))
            yield "\n".join(["[Attached mail]", *(f"{name}: {value}" for name, value in named if value)])
            yield from _shown(inner)
    elif part.is_multipart() and part.get_content_subtype() == "alternative":
        choices = sorted(_inside(part), key=lambda each: each.get_content_type() != "text/plain")
        yield from next(filter(None, (list(_shown(each)) for each in choices)), [])
    elif part.is_multipart():
        for inner in _inside(part):
            yield from _shown(inner)
    elif _is_text(part) and _payload(part).strip():
        yield part


def _attached(part: EmailMessage) -> Iterator[Attachment]:
    kind, name, inside = part.get_content_type(), part.get_filename(), _inside(part)
    if kind in _MAILS or not (part.is_multipart() or (_is_text(part) and not name)):
        name = name or f"attachment{mimetypes.guess_extension(kind) or ''}"
        with contextlib.suppress(*MALFORMED):
            yield Attachment(one_line(name), one_line(kind), inside[0].as_bytes() if inside else _payload(part))
    for inner in inside:
        yield from _attached(inner)


def _inside(part: EmailMessage) -> list[EmailMessage]:
    inside = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
    if part.get_content_type() in _MAILS and header(part, "Content-Transfer-Encoding").lower() == "base64":
        with contextlib.suppress(*MALFORMED):  # The rules forbid it, so the parser has left it encoded.
            return [parse(base64.b64decode(_payload(inside[0])))]
    return inside


def _is_text(part: EmailMessage) -> bool:
    """A multipart whose boundary is missing counts."""
    return part.get_content_type().startswith(("text/plain", "text/html", "multipart/")) and not part.is_attachment()


def _payload(part: EmailMessage) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _text(part: EmailMessage) -> str:
    label = part.get_content_charset()  # Programs that know nothing of a text's encoding say `us-ascii`.
    text = decode(_payload(part), None if label == "us-ascii" else label).replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        text = read_html(text).text
    elif str(part.get_param("format")).lower() == "flowed":
        space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?m)(?<!^--) \n(?![>\n]|-- $) ?", space, text)
    return printable(text).strip()
