"""Reading a mail's bytes, and composing them."""

import contextlib
import email.policy
import mimetypes
from collections.abc import Mapping, Sequence
from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage, MIMEPart
from email.parser import BytesParser
from email.utils import formatdate, getaddresses, make_msgid

import msgspec

from roost_harness.text import headline, printable
from roost_server.tools.html_text import read_html
from roost_server.tools.mail.account import MailSettings
from roost_vm.decoding import decode
from roost_vm.errors import RoostError

MAX_HEADER_CHARS = 2000
MAX_ATTACHMENTS = 100
_MALFORMED = (MessageError, ValueError, LookupError, AttributeError, TypeError, RecursionError)
"""What the standard parser raises on mail that breaks the rules."""


class Attachment(msgspec.Struct):
    name: str
    type: str
    data: bytes


class Letter(msgspec.Struct):
    sender: str
    """The bare address in `From`, in lower case."""
    subject: str
    text: str
    """The plain part, or else the HTML part as text."""
    received_at: float
    author: str = ""
    """`From` as written."""
    to: str = ""
    cc: str = ""
    reply_to: str = ""
    message_id: str = ""
    references: str = ""
    attachments: list[Attachment] = []


def read_letter(raw: bytes, received_at: float) -> Letter:
    try:
        message = BytesParser(policy=email.policy.default).parsebytes(raw)
    except _MALFORMED:
        return Letter("", "(a mail that cannot be read)", "", received_at)
    letter = Letter(
        sender="",
        subject=_header(message, "Subject"),
        text="",
        received_at=received_at,
        author=_header(message, "From"),
        to=_header(message, "To"),
        cc=_header(message, "Cc"),
        reply_to=_header(message, "Reply-To"),
        message_id=_header(message, "Message-ID"),
        references=_header(message, "References") or _header(message, "In-Reply-To"),
    )
    with contextlib.suppress(*_MALFORMED):
        letter.sender = _clean(message["From"].addresses[0].addr_spec).lower()
    with contextlib.suppress(*_MALFORMED):
        letter.text = _text(message.get_body(("plain",))) or _text(message.get_body(("html",)))
    with contextlib.suppress(*_MALFORMED):
        files = [part for part in message.walk() if part.get_filename() and not part.is_multipart()]
        letter.attachments = [
            Attachment(_clean(part.get_filename() or ""), _clean(part.get_content_type()), _payload(part))
            for part in files[:MAX_ATTACHMENTS]
        ]
    return letter


def _header(message: EmailMessage, name: str) -> str:
    try:
        return _clean(str(message.get(name, "")))
    except _MALFORMED:
        return _clean(next((value for key, value in message.raw_items() if key.lower() == name.lower()), ""))


def _clean(text: str) -> str:
    return headline(decode(text.encode(errors="surrogateescape")), MAX_HEADER_CHARS)


def _payload(part: MIMEPart) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _text(part: MIMEPart | None) -> str:
    if part is None:
        return ""
    label = part.get_content_charset()  # Programs that know nothing of a text's encoding say `us-ascii`.
    text = decode(_payload(part), None if label == "us-ascii" else label).replace("\r\n", "\n")
    return printable(read_html(text).text if part.get_content_subtype() == "html" else text).strip()


def addresses(texts: Sequence[str]) -> list[Address]:
    """Each text is one address or several with commas, with or without names."""
    found = []
    for text in texts:
        try:
            if not text.isprintable():
                raise ValueError
            for name, address in getaddresses([text]) or [("", "")]:
                local, _, domain = address.rpartition("@")
                if not (local and domain):
                    raise ValueError
                found.append(Address(name, addr_spec=f"{local}@{domain.encode('idna').decode()}"))
        except _MALFORMED:
            raise RoostError(f"{headline(text, 80)!r} is not a mail address.") from None
    return found


def compose(
    account: MailSettings,
    recipients: Mapping[str, Sequence[Address]],
    subject: str,
    body: str,
    files: Sequence[tuple[str, bytes]] = (),
    answers: Letter | None = None,
) -> EmailMessage:
    """`recipients` is by header. `Bcc` is among them, and is left out when the mail is sent."""
    (own,) = addresses([account.address])
    message = EmailMessage(email.policy.SMTP.clone(cte_type="7bit"))
    message["From"] = Address(account.name, addr_spec=own.addr_spec)
    for header, listed in recipients.items():
        if listed:
            message[header] = listed
    message["Subject"] = " ".join(subject.split())
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=own.domain)
    if answers and answers.message_id:
        message["In-Reply-To"] = answers.message_id
        message["References"] = f"{answers.references} {answers.message_id}".strip()
    message.set_content(body)
    for name, data in files:
        kind, encoding = mimetypes.guess_type(name)
        if not kind or encoding or kind.startswith(("message/", "multipart/")):
            kind = "application/octet-stream"
        main, _, sub = kind.partition("/")
        message.add_attachment(data, maintype=main, subtype=sub, filename=headline(name, 200))
    return message
