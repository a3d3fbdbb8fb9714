"""What the page actions share: finding the lease, showing a page with its secrets hidden, and asking first."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from roost_harness.text import headline
from roost_server.browser.actions.options import OnLease, Seen
from roost_server.browser.actions.tree import outline
from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.leases import secrecy
from roost_server.browser.leases.intents import ACTIVATING_KEYS, KEYS_IN_SECRET_FIELDS, focused, intent_of
from roost_server.browser.leases.lease import Lease
from roost_server.browser.leases.leases import Leases
from roost_server.browser.vault.hiding import Hider
from roost_server.browser.vault.store import Vault
from roost_server.tools.actions import Action
from roost_server.tools.context import Context
from roost_vm.errors import ConflictError, ForbiddenError
from roost_vm.tasks import Tasks

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle

T = TypeVar("T")

MAX_URL_CHARS = 2000
MAX_LINE_CHARS = 300
MAX_AROUND_CHARS = 600

_STORES = """async () => localStorage.length + sessionStorage.length + (await indexedDB.databases()).length > 0"""


class PageDriver:
    """`hider`, `seen` and `tree` are called within `Lease.acting`. Each text is masked before it is cut."""

    def __init__(self, leases: Leases, vault: Vault, *, always_ask: bool) -> None:
        self._leases = leases
        self._vault = vault
        self._always_ask = always_ask

    def lease(self, context: Context, options: OnLease) -> Lease:
        return self._leases.find(context.user_id, options.lease)

    def attended(self, action: Action) -> Action:
        """The action, with its time limit and its lease's standing still while a held request waits for the user."""

        async def attend(context: Context, lease: Lease) -> None:
            while await lease.holds.asking.wait():
                with context.waiting(), lease.kept():
                    await lease.holds.decided.wait()

        async def run(context: Context, options: OnLease) -> object:
            lease = self.lease(context, options)
            lease.holds.conversation_id = context.conversation_id
            changes = lease.changes
            async with Tasks() as tasks:
                tasks.spawn(attend(context, lease))
                result = await action.run(context, options)
            if lease.plea and lease.changes > changes and not lease.taken:  # The agent has gone on without the user.
                lease.plea = ""
                self._leases.announce(context.user_id)
            return result

        return replace(action, run=run)

    async def hider(self, lease: Lease) -> Hider:
        return await secrecy.hider(lease, await self._vault.hider(lease.claim.user_id))

    async def seen(self, lease: Lease, hide: Hider | None = None) -> Seen:
        page = await lease.tabs.current()
        title, hide = await page.title(), hide or await self.hider(lease)
        if not lease.holds.signed_in:
            with contextlib.suppress(PageError), explained():  # An empty tab has no storage.
                if await page.evaluate(_STORES):
                    lease.holds.signed_in = True
        notes = [headline(hide(note), MAX_LINE_CHARS) for note in lease.tabs.take_notes()]
        url = headline(hide(page.url), MAX_URL_CHARS)
        return Seen(lease.tabs.number, url, headline(hide(title), MAX_LINE_CHARS), notes)

    async def settled(self, lease: Lease) -> Seen:
        """As `seen`, once a navigation that the last step began has brought its document."""
        await (await lease.tabs.current()).wait_for_load_state("domcontentloaded")
        return await self.seen(lease)

    async def tree(self, lease: Lease) -> tuple[str, Hider]:
        snapshot = await (await lease.tabs.current()).aria_snapshot_json(mode="ai")
        values = await secrecy.remember_fields(lease)
        hide = await self.hider(lease)
        return await asyncio.to_thread(lambda: hide(outline(snapshot, values))), hide

    async def operate(
        self,
        context: Context,
        lease: Lease,
        ref: str | None,
        act: Callable[["ElementHandle"], Awaitable[T]],
        *,
        key: str | None = None,
        question: str = "",
        ask: bool = False,
    ) -> T:
        """Click an element or press `key` in it, by `act`, after an approval if it may send, buy or delete.

        The approval is for that element on that page, with nothing else done in the lease meanwhile.
        """
        async with lease.acting():
            element = await (lease.tabs.element(ref) if ref else focused(await lease.tabs.current()))
            intent = await intent_of(element, clicking=key is None)
            if key and intent.secret and key not in KEYS_IN_SECRET_FIELDS:
                raise ForbiddenError("A secret field cannot be edited key by key. Fill it again, or type over it.")
            hide, changes, host = await self.hider(lease), lease.changes, urlsplit(intent.url).hostname or ""
            label = headline(hide(intent.label), 80)
            deed = f"Press {key}" + (label and f" for “{label}”") if key else f"Click “{label or 'an unnamed control'}”"
            details = {
                "page": headline(hide(intent.url), MAX_LINE_CHARS),
                "page says": headline(hide(intent.around), MAX_AROUND_CHARS),
            }
            lease.holds.cause = cause = {"after": deed, **details}
            activates = key is None or key.endswith(ACTIVATING_KEYS)
            if not (ask or question or self._always_ask or (activates and intent.is_risky)):
                return await act(element)
        title = f"{deed} on {host}" + (question and f": {headline(question, 300)}")
        with lease.kept():
            was_shown = await context.approve(title, details)
        async with lease.acting():
            now = await intent_of(element, clicking=key is None) if lease.changes == changes + 1 else None
            if not now or (now.url, now.label) != (intent.url, intent.label):
                raise ConflictError("The page changed while the user was asked, so it was not done. Read it again.")
            lease.holds.cause = cause
            if was_shown:  # A rule for all clicks names no site.
                lease.holds.allow_step(host)
            return await act(element)
