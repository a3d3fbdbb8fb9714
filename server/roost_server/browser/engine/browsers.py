"""Keeps a Chromium for each user who needs one, and notices when it dies."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from roost_server.browser.engine.chromium import Chromium, PageError, RunningChromium, explained
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.tasks import Tasks, first_of, within

log = logging.getLogger(__name__)

CHECK_SECONDS = 10
"""How often a browser is asked whether it lives, and whether anyone still needs it."""
HUNG_SECONDS = 90


@dataclass
class _Slot:
    ready: asyncio.Future[RunningChromium | RoostError] = field(default_factory=asyncio.Future)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Browsers:
    """Users share no process, so a page that crashes or stalls a browser troubles only its own user."""

    def __init__(
        self, chromium: Chromium, is_needed: Callable[[str], bool], on_lost: Callable[[str, str], None]
    ) -> None:
        """`on_lost` takes the user and what happened."""
        self._chromium = chromium
        self._is_needed = is_needed
        self._on_lost = on_lost
        self._slots: dict[str, _Slot] = {}
        self._tasks = Tasks()
        self._keepers: set[asyncio.Task[None]] = set()

    async def of(self, user_id: str) -> RunningChromium:
        """The user's browser, started if need be. It runs for as long as `is_needed` says."""
        if user_id not in self._slots:
            self._slots[user_id] = _Slot()
            keeper = self._tasks.spawn(self._keep(user_id, self._slots[user_id]))
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        running = await asyncio.shield(self._slots[user_id].ready)
        if isinstance(running, RoostError):
            raise UnavailableError(str(running))
        return running

    async def close(self) -> None:
        """Let each stop in order. Cancelling Playwright half-way leaves its processes behind."""
        for slot in self._slots.values():
            slot.over.set()
        if self._keepers:
            await asyncio.wait(self._keepers)

    async def _keep(self, user_id: str, slot: _Slot) -> None:
        def give_up(why: str = "crashed") -> None:
            slot.over.set()
            if self._slots.get(user_id) is slot:
                del self._slots[user_id]
                self._on_lost(user_id, why)

        async def check(running: RunningChromium) -> None:
            while await _answers(running) and self._is_needed(user_id):
                await asyncio.sleep(CHECK_SECONDS)

        async def watch(running: RunningChromium) -> None:
            with contextlib.suppress(OSError):
                await running.cell.outgrown()
                give_up(f"took more than its {running.cell.watched_mib} MiB of memory")

        problem: RoostError = UnavailableError("Chromium did not start. The server's log says why.")
        try:
            async with self._chromium.running() as running:
                running.browser.on("disconnected", lambda _: give_up())
                slot.ready.set_result(running)
                await first_of(slot.over.wait(), check(running), watch(running))
                give_up()
        except RoostError as error:
            problem = error
        finally:
            give_up()
            if not slot.ready.done():
                slot.ready.set_result(problem)


async def _answers(running: RunningChromium) -> bool:
    try:
        with explained():
            await within(running.own_context.cookies(), HUNG_SECONDS)
    except PageError as error:
        log.warning("A browser is given up: %s", error)
        return False
    return True
