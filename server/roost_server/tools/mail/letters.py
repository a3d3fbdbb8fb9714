"""Reading a mail's bytes, and composing them."""

import contextlib
import email.policy
import mimetypes
import re
from collections.abc import Mapping, Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, getaddresses, make_msgid

import msgspec

from roost_harness.text import headline
from roost_server.egress.names import ascii_name
from roost_server.tools.mail import parts
from roost_server.tools.mail.account import MailSettings
from roost_server.tools.mail.parts import MALFORMED, Attachment
from roost_vm.errors import RoostError

MAX_REFERENCES = 20
_ID = re.compile(r"<[!-;=?-~]{1,900}>")


class Letter(msgspec.Struct):
    sender: str
    """The bare address in `From`, in lower case."""
    subject: str
    text: str
    """Of a plain and an HTML form, the plain one."""
    received_at: float
    author: str = ""
    """`From` as written."""
    to: str = ""
    cc: str = ""
    reply_to: str = ""
    message_id: str = ""
    references: list[str] = []
    """The ids of the first mail of its thread, and of the last ones."""
    attachments: list[Attachment] = []


def read_letter(raw: bytes, received_at: float) -> Letter:
    try:
        message = parts.parse(raw)
    except MALFORMED:
        return Letter("", "(a mail that cannot be read)", "", received_at)
    earlier = _ID.findall(parts.header(message, "References", len(raw)) or parts.header(message, "In-Reply-To"))
    letter = Letter(
        sender="",
        subject=parts.header(message, "Subject"),
        text="",
        received_at=received_at,
        author=parts.header(message, "From"),
        to=parts.header(message, "To"),
        cc=parts.header(message, "Cc"),
        reply_to=parts.header(message, "Reply-To"),
        message_id=parts.one_line(parts.raw_header(message, "Message-ID")),
        references=earlier[:1] + earlier[1:][-MAX_REFERENCES:],
    )
    with contextlib.suppress(*MALFORMED):
        letter.sender = parts.one_line(message["From"].addresses[0].addr_spec).lower()
    with contextlib.suppress(*MALFORMED):
        letter.text = parts.text_of(message)
    with contextlib.suppress(*MALFORMED):
        letter.attachments = parts.attachments_of(message)
    return letter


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
                found.append(Address(name, addr_spec=f"{local}@{ascii_name(domain)}"))
        except MALFORMED:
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
    message = EmailMessage(email.policy.SMTP.clone(cte_type="7bit", refold_source="none"))
    message["From"] = Address(account.name, addr_spec=own.addr_spec)
    for header, listed in recipients.items():
        if listed:
            message[header] = listed
    message["Subject"] = " ".join(subject.split())
    message["Date"] = formatdate(usegmt=True)
    # Set raw, since the library would fold a long id into encoded words, which no other program matches.
    message.set_raw("Message-ID", make_msgid(domain=own.domain))
    if answers and (answered := _ID.search(f"<{answers.message_id}>")):
        message.set_raw("In-Reply-To", answered[0])
        message.set_raw("References", "\n ".join([*answers.references, answered[0]]))
    message.set_content(body)
    for name, data in files:
        kind, encoding = mimetypes.guess_type(name)
        if not kind or encoding or kind.startswith(("message/", "multipart/")):
            kind = "application/octet-stream"
        main, _, sub = kind.partition("/")
        message.add_attachment(data, maintype=main, subtype=sub, filename=headline(name, 200))
    return message
