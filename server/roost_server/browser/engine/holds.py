"""Keeps a signed-in browser from changing anything on a site until the user has allowed that site."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from roost_harness.text import headline
from roost_server.browser.vault.hiding import Hider
from roost_server.browser.vault.sites import bare
from roost_vm.errors import LimitError, RoostError
from roost_vm.tasks import Tasks

ONCE, FOR_THE_LEASE = "Allow once", "Allow until this browser closes"
ONCE_SECONDS = 60
MAX_QUESTIONS = 3
MAX_HELD = 12
"""Each takes one of the connections that Chromium allows itself."""
MAX_NOTED_SITES = 8

Ask = Callable[[str, Mapping[str, object], str | None], Awaitable[str | None]]
"""Takes a title, details and a conversation's id. Gives `ONCE` or `FOR_THE_LEASE`, or None for a no."""


@dataclass(frozen=True)
class Request:
    method: str
    """For the opening of a WebSocket, and for what is sent on one, `WebSocket`."""
    host: str
    url: str
    """Without its query."""
    changes: bool
    has_login: bool = False
    is_navigation: bool = False
    is_cross_site: bool = False
    body: bytes = field(default=b"", repr=False)
    """Its start."""

    @property
    def site(self) -> str:
        return bare(self.host)

    @property
    def is_aside(self) -> bool:
        """It goes to another company, with no login, as most tracking does. The user is not asked unprompted."""
        return self.is_cross_site and not (self.has_login or self.is_navigation)


class HeldRequests:
    """A step lasts from one action that may change a page until the next. `ONCE`, and a no, hold for one step."""

    def __init__(self, ask: Ask, *, signed_in: bool) -> None:
        self.signed_in = signed_in
        """It may be. Nothing tells a login from other cookies or storage, so any of them counts."""
        self.by_user = False
        """The user has taken over, and what the pages send is their own doing."""
        self.conversation_id: str | None = None
        self.cause: Mapping[str, object] = {}
        """What the agent did in this step, to show with a question."""
        self.denied: set[str] = set()
        self.held_navigation = False
        """In this step."""
        self.asking, self.decided = asyncio.Event(), asyncio.Event()
        self.decided.set()
        self._ask = ask
        self._filled: set[str] = set()
        self._for_the_lease: set[str] = set()
        self._once_until: dict[str, float] = {}
        self._held: dict[asyncio.Future[bool], Request] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._unasked: dict[str, None] = {}
        self._clocks: dict[asyncio.Timeout, float] = {}
        self._tasks = Tasks()

    @property
    def blocks_a_page(self) -> bool:
        """A page that waits for its next document cannot be read."""
        return any(request.is_navigation for request in self._held.values())

    @property
    def asked_sites(self) -> list[str]:
        return list(self._questions)

    def passes(self, request: Request) -> bool:
        """Every request is shown here first. One that does not pass goes on to `hold`."""
        self.signed_in |= request.has_login
        if not request.changes or self.by_user or self._is_allowed(request.site):
            return True
        # After a fill, the sign-in itself passes. Its token may then live in the page alone, where none can see it.
        signs_in = not self._filled or bool(Hider(self._filled).spans(request.body.decode(errors="replace")))
        return signs_in and not self.signed_in

    async def hold(self, request: Request) -> bool:
        """Wait for whether it may be sent."""
        site = request.site
        if site in self.denied:
            return False
        if site not in self._questions:
            if request.is_aside or len(self._questions) >= MAX_QUESTIONS:
                if len(self._unasked) < MAX_NOTED_SITES:
                    self._unasked[site] = None
            else:
                self._begin_question(site)
        if len(waiting := [verdict for verdict in self._held if not verdict.done()]) >= MAX_HELD:
            if not (spare := [verdict for verdict in waiting if self._held[verdict].site not in self._questions]):
                return False
            spare[0].set_result(False)
        self.held_navigation |= request.is_navigation
        self._held[verdict := asyncio.get_running_loop().create_future()] = request
        try:
            return bool(await verdict)
        finally:
            del self._held[verdict]

    async def ask_about(self, site: str) -> bool:
        """Ask although no request has prompted it."""
        if not self._is_allowed(site):
            if site not in self._questions:
                if len(self._questions) >= MAX_QUESTIONS:
                    raise LimitError(f"The user has yet to answer about {', '.join(self._questions)}.")
                self._begin_question(site)
            await asyncio.wait([self._questions[site]])
        return self._is_allowed(site)

    def begin_step(self) -> None:
        """What is still held was not asked about, and must not pass with what the next step is allowed."""
        self._once_until.clear()
        self.denied.clear()
        self.cause, self.held_navigation = {}, False
        self._release(None, False)

    def allow_step(self, host: str) -> None:
        self._once_until[bare(host)] = time.monotonic() + ONCE_SECONDS

    def note_fill(self, value: str) -> None:
        """Before a password or a code is typed."""
        self._filled.add(value)

    def take_over(self) -> None:
        self.by_user = self.signed_in = True
        self.begin_step()
        for question in self._questions.values():
            question.cancel()

    def take_notes(self) -> list[str]:
        notes = [f"A request to {site} waits for the user's approval." for site in self._questions]
        if self._unasked:
            sites = ", ".join(self._unasked)
            notes.append(f"Requests were held. If the page needs them, use `tools browser allow --site`: {sites}")
            self._unasked.clear()
        return notes

    @contextlib.asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """A time limit that stands still while the user is asked, and then starts again."""
        async with asyncio.timeout(None if self._questions else seconds) as clock:
            self._clocks[clock] = seconds
            try:
                yield
            finally:
                del self._clocks[clock]

    async def close(self) -> None:
        await self._tasks.close()

    def _is_allowed(self, site: str) -> bool:
        return site in self._for_the_lease or time.monotonic() < self._once_until.get(site, 0)

    def _begin_question(self, site: str) -> None:
        def end(_: object) -> None:
            del self._questions[site]
            self._release(site, self._is_allowed(site))
            self._tell()

        self._questions[site] = self._tasks.spawn(self._question(site))
        self._questions[site].add_done_callback(end)
        self._tell()

    async def _question(self, site: str) -> None:
        sent = [headline(f"{each.method} {each.url}", 2000) for each in self._held.values() if each.site == site]
        details = {**self.cause, **({"sends": "\n".join(dict.fromkeys(sent))} if sent else {})}
        answer = None
        try:
            with contextlib.suppress(RoostError):  # Too many approvals wait, which is as good as a no.
                answer = await self._ask(f"Let the browser change something on {site}", details, self.conversation_id)
        finally:
            if answer is None:
                self.denied.add(site)
        if answer == FOR_THE_LEASE:
            self._for_the_lease.add(site)
        elif answer:
            self.allow_step(site)

    def _release(self, site: str | None, allowed: bool) -> None:
        for verdict, request in self._held.items():
            if site in (None, request.site) and not verdict.done():
                verdict.set_result(allowed)

    def _tell(self) -> None:
        now, before = (self.asking, self.decided) if self._questions else (self.decided, self.asking)
        now.set()
        before.clear()
        for clock, seconds in self._clocks.items():
            if not clock.expired():
                clock.reschedule(None if self._questions else asyncio.get_running_loop().time() + seconds)
