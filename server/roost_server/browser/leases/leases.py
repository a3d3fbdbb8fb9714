"""Hands out leases on users' browsers, and ends them: on release, on expiry and after a crash."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from roost_harness.text import headline
from roost_server.browser.engine.browsers import Browsers
from roost_server.browser.engine.chromium import Chromium, PageError, explained
from roost_server.browser.engine.holds import FOR_THE_LEASE, ONCE, HeldRequests
from roost_server.browser.engine.proxy import BrowserProxy, BrowserTls
from roost_server.browser.leases import secrecy
from roost_server.browser.leases.lease import Claim, Lease, Mode, admit, ended
from roost_server.browser.leases.profiles import Profiles
from roost_server.browser.leases.tabs import VIEWPORT, Tabs
from roost_server.browser.vault.store import Vault
from roost_server.conversations.approvals import Approvals
from roost_server.conversations.asking import Ask
from roost_server.egress.egress import Egress
from roost_server.http.feed import Feed
from roost_server.tools.masking import hidden
from roost_vm.errors import ConflictError, NotFoundError
from roost_vm.tasks import Tasks, within

DEFAULT_SECONDS = 900
OPEN_SECONDS = 120
SAVE_SECONDS = 30
EXPIRY_CHECK_SECONDS = 1
MAX_REMEMBERED_ENDS = 1000


class LeaseView(msgspec.Struct):
    id: str
    profile: str
    mode: Mode
    expires_at: float
    seconds_left: int
    taken_over: bool
    plea: str


@dataclass
class _Held:
    lease: Lease
    resources: contextlib.AsyncExitStack
    ending: asyncio.Task[bool] | None = None


class Leases:
    """They live in memory. Stopping the server releases them all."""

    def __init__(
        self,
        chromium: Chromium,
        profiles: Profiles,
        egress: Egress,
        tls: BrowserTls,
        approvals: Approvals,
        vault: Vault,
        feed: Feed,
        server_limit: int,
    ) -> None:
        self._browsers = Browsers(chromium, self._has_claims, self._lose)
        self._profiles = profiles
        self._egress = egress
        self._tls = tls
        self._approvals = approvals
        self._vault = vault
        self._feed = feed
        self._server_limit = server_limit
        self._claims: list[Claim] = []
        self._held: dict[str, _Held] = {}
        self._end_reasons: dict[tuple[str, str], str] = {}
        self._tasks = Tasks()

    async def acquire(self, user_id: str, profile: str, mode: Mode, seconds: float = DEFAULT_SECONDS) -> Lease:
        claim = Claim(user_id, profile, mode)
        admit(claim, self._claims, self._server_limit)
        async with contextlib.AsyncExitStack() as resources:
            self._claims.append(claim)
            resources.callback(self._free, claim)
            lease = Lease(claim, *await self._open(claim, resources), seconds, time.time)
            self._held[claim.id] = _Held(lease, resources.pop_all())
        self.announce(user_id)
        return lease

    def of(self, user_id: str) -> list[Lease]:
        return [held.lease for held in self._held.values() if held.lease.claim.user_id == user_id and not held.ending]

    def find(self, user_id: str, lease_id: str | None) -> Lease:
        """The user's lease of that id, or with None their only one. Another user's is as good as unknown."""
        own = [lease for lease in self.of(user_id) if lease_id in (None, lease.claim.id)]
        if len(own) == 1:
            return own[0]
        if lease_id is None:
            raise NotFoundError("Say which lease with --lease." if own else "Begin with `tools browser acquire`.")
        if reason := self._end_reasons.get((user_id, lease_id)):
            raise ended(lease_id, reason)
        raise NotFoundError(f"You have no browser lease {headline(lease_id, 40)}. `tools browser list` shows yours.")

    def view(self, lease: Lease) -> LeaseView:
        claim, left = lease.claim, max(0, round(lease.expires_at - time.time()))
        return LeaseView(claim.id, claim.profile, claim.mode, lease.expires_at, left, lease.taken, lease.plea)

    async def downloads(self, user_id: str) -> Path:
        return (await self._browsers.of(user_id)).cell.downloads

    async def release(self, lease: Lease, reason: str = "it was released", *, save: bool = True) -> bool:
        """Returns whether the profile was saved. It goes on if the caller is cancelled."""
        return await asyncio.shield(self._end(self._held[lease.claim.id], reason, save))

    async def release_all(self, user_id: str) -> None:
        await asyncio.gather(*(self.release(lease) for lease in self.of(user_id)))

    async def remove_profile(self, user_id: str, name: str) -> None:
        if any((claim.user_id, claim.profile) == (user_id, name) for claim in self._claims):
            raise ConflictError(f"The profile {name} is in use. Release its leases first.")
        await self._profiles.remove(user_id, name)
        self.announce(user_id)

    def announce(self, user_id: str) -> None:
        self._feed.changed(user_id, "/api/v1/browser")

    async def keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(EXPIRY_CHECK_SECONDS)
            for held in self._held.values():
                if held.lease.is_expired:
                    self._end(held, "it expired", save=True)

    async def close(self) -> None:
        if endings := [self._end(held, "the server stopped", save=True) for held in self._held.values()]:
            await asyncio.wait(endings)
        await self._browsers.close()
        await self._tasks.close()

    async def _open(self, claim: Claim, resources: contextlib.AsyncExitStack) -> tuple[Tabs, HeldRequests]:
        state = await self._profiles.load(claim.user_id, claim.profile)
        running = await self._browsers.of(claim.user_id)
        signed_in = bool(state and (state.get("cookies") or state.get("origins")))
        holds = HeldRequests(functools.partial(self._ask, claim), signed_in=signed_in)
        proxy = BrowserProxy(functools.partial(self._egress.dial, claim.user_id), self._tls, holds)
        resources.push_async_callback(holds.close)
        resources.push_async_callback(proxy.close)
        address = resources.enter_context(running.switchboard.line(proxy))

        async def close() -> None:
            with contextlib.suppress(PageError), explained():
                await within(context.close(), SAVE_SECONDS)

        with explained():
            async with asyncio.timeout(OPEN_SECONDS):
                context = await running.browser.new_context(
                    proxy={"server": address, "bypass": "<-loopback>"},
                    storage_state=state,
                    viewport=VIEWPORT,
                    service_workers="block",
                )
                resources.push_async_callback(close)
                tabs = Tabs(context, proxy, holds)
                await tabs.open()
        return tabs, holds

    async def _ask(
        self, claim: Claim, title: str, details: Mapping[str, object], conversation_id: str | None
    ) -> str | None:
        hide = await self._vault.hider(claim.user_id)
        if held := self._held.get(claim.id):
            with explained():
                hide = await secrecy.hider(held.lease, hide)
        shown = hidden({**details, "browser": f"{claim.profile} ({claim.id})"}, hide)
        ask = Ask("action", "browser change", hide(title), shown, [FOR_THE_LEASE], conversation_id=conversation_id)
        try:
            decision = await self._approvals.ask(claim.user_id, ask)
        except asyncio.CancelledError:
            await self._approvals.withdraw(claim.user_id, ask, "The browser was closed or taken over.")
            raise
        return (FOR_THE_LEASE if decision.answer == FOR_THE_LEASE else ONCE) if decision.allowed else None

    def _has_claims(self, user_id: str) -> bool:
        return any(claim.user_id == user_id for claim in self._claims)

    def _lose(self, user_id: str, why: str) -> None:
        for lease in self.of(user_id):
            self._end(self._held[lease.claim.id], f"the browser {why}, and the profile is as it was before", False)

    def _end(self, held: _Held, reason: str, save: bool) -> asyncio.Task[bool]:
        if not held.ending:
            claim = held.lease.claim
            held.lease.end_reason = self._end_reasons[claim.user_id, claim.id] = reason
            if len(self._end_reasons) > MAX_REMEMBERED_ENDS:
                del self._end_reasons[next(iter(self._end_reasons))]
            if not (save := save and claim.mode == "write"):
                self._free(claim)
            held.ending = self._tasks.spawn(self._wind_up(held, save))
        return held.ending

    def _free(self, claim: Claim) -> None:
        if claim in self._claims:
            self._claims.remove(claim)

    async def _wind_up(self, held: _Held, save: bool) -> bool:
        try:
            async with held.resources:
                return save and await self._save(held.lease)
        finally:
            del self._held[held.lease.claim.id]
            self.announce(held.lease.claim.user_id)

    async def _save(self, lease: Lease) -> bool:
        """Save as much as can be had and fits: a page may hang, or fill its storage."""
        claim, context = lease.claim, lease.tabs.context
        for indexed_db in (True, False):
            with contextlib.suppress(PageError), explained():
                state = await within(context.storage_state(indexed_db=indexed_db), SAVE_SECONDS)
                if await self._profiles.save(claim.user_id, claim.profile, state, time.time()):
                    return True
        with contextlib.suppress(PageError), explained():
            cookies = await within(context.cookies(), SAVE_SECONDS)
            state = await self._profiles.load(claim.user_id, claim.profile) or {"origins": []}
            state["cookies"] = msgspec.to_builtins(cookies)
            return await self._profiles.save(claim.user_id, claim.profile, state, time.time())
        return False
