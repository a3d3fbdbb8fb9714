"""The options and results of the `mail` actions."""

from datetime import date
from typing import Annotated

from msgspec import Struct, field

from roost_server.tools.actions import Options, about

Id = Annotated[str, about("As `mail list` shows it.", max_length=600)]
Words = Annotated[str, about("Contains this text.", max_length=500)]
Recipients = Annotated[list[str], about("An address, with or without a name.", max_length=100)]


class Search(Options):
    folder: Annotated[str, about("As `mail folders` shows it.", min_length=1, max_length=500)] = "INBOX"
    sender: Words = field(default="", name="from")
    to: Words = ""
    subject: Words = ""
    text: Annotated[str, about("A header or the body contains this text.", max_length=500)] = ""
    since: Annotated[date, about("On or after this day, as 2030-01-31.")] | None = None
    before: Annotated[date, about("Before this day.")] | None = None
    unread: Annotated[bool, about("Only unread mail.")] = False
    limit: Annotated[int, about("How many.", ge=1, le=100)] = 20


class One(Options):
    id: Id


class Read(One):
    offset: Annotated[int, about("Where in the text to start: an earlier result's next_offset.", ge=0)] = 0


class Download(One):
    number: Annotated[int, about("Which attachment, from 1.", ge=1)] = 1
    path: Annotated[str, about("Where to save it. By default under its own name, here.", max_length=4096)] = ""


class Mark(One):
    read: Annotated[bool, about("Mark it read; --no-read, unread.")] | None = None
    flagged: Annotated[bool, about("Flag it; --no-flagged takes the flag off.")] | None = None


class Move(One):
    folder: Annotated[str, about("Where to.", min_length=1, max_length=500)]


class Send(Options):
    body: Annotated[str, about("Plain text. `--body -` reads it from stdin.", max_length=200_000)]
    to: Recipients = []
    cc: Recipients = []
    bcc: Recipients = []
    subject: Annotated[str, about("One line.", max_length=500)] = ""
    attach: Annotated[list[str], about("A file in the machine.", max_length=20)] = []
    reply: Annotated[str, about("The id of a mail to answer, which gives --to and --subject.", max_length=600)] = ""


class Listed(Struct):
    id: str
    author: str = field(name="from")
    to: str
    subject: str
    date: str
    unread: bool
    flagged: bool


class Attached(Struct):
    number: int
    name: str
    type: str
    size: int


class Opened(Listed):
    cc: str
    text: str
    next_offset: int | None
    attachments: list[Attached]


class Sent(Struct):
    message_id: str
    refused: list[str]
    """Recipients that the server did not take. The others got it."""
    reasons: dict[str, str]
    """What the server said of each of those."""
    copy_kept: bool
