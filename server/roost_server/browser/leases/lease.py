"""One lease: its terms, and who may act in it now."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from roost_server.browser.engine.chromium import PageError, explained
from roost_server.browser.engine.holds import HeldRequests
from roost_server.browser.leases.tabs import Tabs
from roost_server.store.base import new_id
from roost_vm.errors import ConflictError, LimitError, NotFoundError

MAX_LEASES_PER_USER = 5
MAX_LIFE_SECONDS = 8 * 3600
STEP_SECONDS = 150
MAX_SEEN_SECRETS = 200

Mode = Literal["write", "read"]


@dataclass(frozen=True)
class Claim:
    """A place among the leases. It is held from before the browser starts until the profile is saved."""

    user_id: str
    profile: str
    mode: Mode
    id: str = field(default_factory=new_id)


def admit(claim: Claim, held: list[Claim], server_limit: int) -> None:
    own = [each for each in held if each.user_id == claim.user_id]
    if len(own) >= MAX_LEASES_PER_USER:
        raise LimitError(f"The limit of {MAX_LEASES_PER_USER} browser leases at once is reached. Release one.")
    for each in own:
        if each.profile == claim.profile and each.mode == claim.mode == "write":
            raise ConflictError(
                f"The profile {claim.profile} already has a write lease, {each.id}. Wait until that is released, "
                "take a read lease, or use another profile."
            )
    if len(held) >= server_limit:
        raise LimitError(f"This server's limit of {server_limit} browser leases is reached. Try again later.")


class Lease:
    def __init__(
        self, claim: Claim, tabs: Tabs, holds: HeldRequests, seconds: float, clock: Callable[[], float]
    ) -> None:
        self.claim = claim
        self.tabs = tabs
        self.holds = holds
        self.acquired_at = clock()
        self.expires_at = self.acquired_at + seconds
        self.plea = ""
        """What the agent wants the user to do here."""
        self.changes = 0
        """Counts the steps that may have changed a page, so that an approval can tell that none came between."""
        self.seen_secrets: deque[str] = deque(maxlen=MAX_SEEN_SECRETS)
        """What password fields have held, whoever typed it."""
        self.guided: set[str] = set()
        """The sites whose guidance the agent has been shown."""
        self.end_reason = ""
        self._clock = clock
        self._keepers = 0
        self._turn = asyncio.Lock()

    @property
    def taken(self) -> bool:
        """The user has taken over, and the agent must wait."""
        return self.holds.by_user

    @property
    def is_expired(self) -> bool:
        now = self._clock()
        return now >= self.acquired_at + MAX_LIFE_SECONDS or (now >= self.expires_at and not self._keepers)

    def extend(self, seconds: float) -> None:
        """Make it last at least `seconds` from now, within its longest life."""
        self.expires_at = min(max(self.expires_at, self._clock() + seconds), self.acquired_at + MAX_LIFE_SECONDS)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Keep it from expiring while the user is waited for, and for one step after."""
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            self.extend(STEP_SECONDS)

    @contextlib.asynccontextmanager
    async def acting(self, *, changing: bool = True, by_user: bool = False) -> AsyncIterator[None]:
        """One step in the browser, after those before it. Playwright's errors leave it as `RoostError`."""
        self._check(by_user)
        async with self._turn:
            # An answer is for the step that raised the question, so the next step waits for it.
            while self.holds.asking.is_set() and (changing or self.holds.blocks_a_page):
                await self.holds.decided.wait()
            self._check(by_user)
            if changing:
                self.changes += 1
                self.holds.begin_step()
            try:
                with explained():
                    async with self.holds.deadline(STEP_SECONDS):
                        yield
            except PageError:
                self.require_open()
                raise

    def require_open(self) -> None:
        if self.end_reason:
            raise ended(self.claim.id, self.end_reason)

    def _check(self, by_user: bool) -> None:
        self.require_open()
        if by_user and not self.taken:
            raise ConflictError("The agent has this browser. Take over first.")
        if self.taken and not by_user:
            raise ConflictError("The user has taken over this browser. `tools browser handover` waits for its return.")


def ended(lease_id: str, reason: str) -> NotFoundError:
    return NotFoundError(f"The lease {lease_id} has ended: {reason}. Acquire a new one.")
