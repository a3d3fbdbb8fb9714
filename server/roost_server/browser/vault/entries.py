"""What the vault holds for one login, and what it shows of it."""

import re
import unicodedata
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from roost_server.browser.vault.codes import totp
from roost_server.browser.vault.sites import parse_site
from roost_vm.errors import RoostError

MAX_VALUE_CHARS = 1024
MAX_NAME_CHARS = 64
MAX_SITES = 50

Field = Literal["username", "password", "totp", "text"]
FIELDS: tuple[Field, ...] = ("username", "password", "totp", "text")
Value = Annotated[str, msgspec.Meta(max_length=MAX_VALUE_CHARS)]
Names = Annotated[tuple[Value, ...], msgspec.Meta(max_length=MAX_SITES)]


class Values(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    username: Value = ""
    password: Value = ""
    totp: Value = ""
    """An authenticator's key."""
    text: Value = ""
    """A secret that goes in an ordinary field, such as a card's number."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def given(self) -> dict[Field, str]:
        return {field: value for field in FIELDS if (value := getattr(self, field))}


class Entry(Values, frozen=True, kw_only=True):
    sites: Names
    senders: Names = ()
    """Addresses and domains whose mail may hold its codes, besides the site's own."""


class VaultEntryChange(Entry, frozen=True, kw_only=True):
    clear: tuple[Field, ...] = ()
    """The values to delete. One that is only left empty stays as it was."""
    version: str | None = None
    """Of the entry that this was made from, or empty for a new entry."""

    def applied(self, old: Entry | None) -> Entry:
        kept = {field: value for field, value in (old.given() if old else {}).items() if field not in self.clear}
        return Entry(sites=self.sites, senders=self.senders, **kept | self.given())


class VaultAnswer(Values, frozen=True, kw_only=True):
    version: str | None = None
    """As the request gave it."""


class VaultEntryView(msgspec.Struct):
    name: str
    sites: tuple[str, ...]
    fields: list[Field]
    senders: tuple[str, ...]
    username: str
    version: str


def checked(entry: Entry) -> Entry:
    """The entry in the spelling that is stored, or an error that quotes none of it."""
    sites = tuple(dict.fromkeys(parse_site(site) for site in entry.sites if site.strip()))
    if not sites:
        raise RoostError("Name at least one site. A secret is typed only on its own sites.")
    if entry.totp:
        totp(entry.totp, 0)
    senders = tuple(sender.strip().lower().removeprefix("@") for sender in entry.senders if sender.strip())
    return replace(entry, sites=sites, senders=senders, username=entry.username.strip())


def check_name(name: str) -> str:
    if not name or name != slug(name):
        raise RoostError(
            f"A name has up to {MAX_NAME_CHARS} small letters and digits, with dots or dashes between, as in my-shop."
        )
    return name


def slug(title: str) -> str:
    name = re.sub(r"[^\w.]+", "-", unicodedata.normalize("NFC", title).lower())
    return name.strip("-.")[:MAX_NAME_CHARS].strip("-.")
