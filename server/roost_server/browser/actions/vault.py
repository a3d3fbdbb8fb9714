"""The `vault` namespace."""

import asyncio
import time
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from roost_harness.text import headline
from roost_server.browser.actions.options import OnElement
from roost_server.browser.leases import secrecy
from roost_server.browser.leases.leases import Leases
from roost_server.browser.vault.codes import code_in, totp
from roost_server.browser.vault.entries import Entry, Field
from roost_server.browser.vault.requests import Requests
from roost_server.browser.vault.sites import covers, origin_of, parse_site, writes_for
from roost_server.browser.vault.store import Vault
from roost_server.http.site import Site
from roost_server.tools.actions import Options, Use, about, action
from roost_server.tools.context import Context
from roost_server.tools.mail.mailboxes import Mailboxes
from roost_vm.errors import ForbiddenError, NotFoundError

CODE_FRESH_SECONDS = 600
CLOCK_SKEW_SECONDS = 30
MAIL_POLL_SECONDS = 2
CODE_HIDDEN_SECONDS = 86_400
SECRET_HIDDEN_SECONDS = 90 * 86_400

Name = Annotated[str, about("The entry's name, such as my-shop.", max_length=64)]


class Search(Options):
    site: Annotated[str, about("Only the entries for this site or address.", max_length=2000)] = ""


class Ask(Options):
    name: Name
    site: Annotated[list[str], about("The host of the page that asks for it.", min_length=1, max_length=5)]
    field: Annotated[list[Field], about("What to ask for. By default, username and password.", max_length=4)] = []
    reason: Annotated[str, about("Why you need it, for the user.", max_length=300)] = ""


class Wait(Options):
    id: Annotated[str, about("As `vault request` gave it.", max_length=64)]
    seconds: Annotated[float, about("How long to wait.", ge=0, le=280)] = 100


class Fill(OnElement):
    name: Name
    field: Annotated[
        Literal["username", "password", "totp", "text", "mail-code"],
        about("totp is the authenticator's code of the moment; mail-code, the code that the site has just mailed."),
    ] = "password"
    seconds: Annotated[float, about("How long to wait for a mailed code.", ge=0, le=240)] = 60


class Remove(Options):
    name: Name


class Named(Struct):
    name: str
    sites: tuple[str, ...]
    fields: list[Field]
    username: str


class Asked(Struct):
    id: str
    link: str
    next: str


class Answered(Struct):
    name: str
    state: str


class Filled(Struct):
    filled: str
    origin: str


class VaultActions:
    """The user's passwords, which you can have typed into the browser and cannot read.

    Never ask for a secret in the chat. Use `vault request`, and give the user its link.
    """

    def __init__(self, vault: Vault, requests: Requests, leases: Leases, mail: Mailboxes, site: Site) -> None:
        self._vault = vault
        self._requests = requests
        self._leases = leases
        self._mail = mail
        self._site = site

    @action()
    async def list_(self, context: Context, options: Search) -> list[Named]:
        """The names of the entries, with their sites, user names and the names of their fields."""
        page = options.site and f"https://{parse_site(options.site)}"
        entries = await self._vault.entries(context.user_id)
        wanted = {name: entry for name, entry in entries.items() if not page or covers(entry.sites, page)}
        return [Named(name, entry.sites, list(entry.given()), entry.username) for name, entry in wanted.items()]

    @action(task=Use.DELEGATED)
    async def request(self, context: Context, options: Ask) -> Asked:
        """Make a one-time link at which the user types a secret. They are also notified.

        The field `totp` is an authenticator's key, and `text` any other secret, such as a card's number.
        """
        fields = options.field or ["username", "password"]
        reason = headline(options.reason, 300)
        request = await self._requests.open(context.user_id, options.name, options.site, fields, reason)
        return Asked(request.id, f"{self._site.url}/#{request.place}", f"tools vault wait --id {request.id}")

    @action()
    async def wait(self, context: Context, options: Wait) -> Answered:
        """Wait for the answer to a request: saved, declined, expired, or still open."""
        request = await self._requests.wait(context.user_id, options.id, options.seconds)
        return Answered(request.name, request.state)

    @action()
    async def fill(self, context: Context, options: Fill) -> Filled:
        """Type a secret into a field of a page on one of its sites. It does not submit the form.

        A password goes only in a password field. For a code with a box for each digit, give the first box.
        """
        user_id = context.user_id
        entry, lease = await self._vault.entry(user_id, options.name), self._leases.find(user_id, options.lease)
        async with lease.acting():
            target = await secrecy.target(await lease.tabs.element(options.ref))
            for url in target.urls:
                if not covers(entry.sites, url):
                    raise ForbiddenError(
                        f"{options.name} is bound to {', '.join(entry.sites) or 'no site'}, over HTTPS, and this page "
                        f"is on {headline(origin_of(url), 100)}. Nothing was typed. It may be a look-alike."
                    )
            target.require(password=options.field == "password")
        if options.field == "mail-code":
            since = max(lease.acquired_at - CLOCK_SKEW_SECONDS, time.time() - CODE_FRESH_SECONDS)
            value = await self._mailed_code(user_id, entry, target.urls[0], since, options.seconds)
        elif not (value := entry.given().get(options.field, "")):
            raise NotFoundError(f"{options.name} has no {options.field}. Ask for it with `tools vault request`.")
        async with lease.acting():
            value = totp(value, time.time()) if options.field == "totp" else value
            if options.field != "username":
                is_code = options.field in ("totp", "mail-code")
                await self._vault.note_fill(user_id, value, CODE_HIDDEN_SECONDS if is_code else SECRET_HIDDEN_SECONDS)
                lease.holds.note_fill(value)
                lease.holds.signed_in |= options.field == "text"
            await target.fill(value, options.field)
        return Filled(options.field, origin_of(target.urls[0]))

    @action(approval="Remove {name} from the vault")
    async def remove(self, context: Context, options: Remove) -> Answered:
        """Remove an entry."""
        await self._vault.remove(context.user_id, options.name)
        return Answered(options.name, "removed")

    async def _mailed_code(self, user_id: str, entry: Entry, url: str, since: float, seconds: float) -> str:
        host, deadline = urlsplit(url).hostname or "", time.monotonic() + seconds
        while True:
            letter = await self._mail.newest(user_id, lambda sender: writes_for(sender, host, entry.senders), since)
            code = code_in(letter.subject, letter.text) if letter else None
            if code and not await self._vault.was_filled(user_id, code):
                return code
            if time.monotonic() >= deadline:
                raise NotFoundError(
                    f"No new mail from {host} holds a code. If its codes come from another domain, the user can add "
                    "that sender to the entry under Settings, Vault."
                )
            await asyncio.sleep(MAIL_POLL_SECONDS)
