"""The asyncio shell around a machine's lifecycle: it runs each step, and answers those who gave orders."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from roost_server.machines.lifecycle.attach import unless
from roost_server.machines.lifecycle.steps import LifecycleSteps
from roost_server.machines.states import Goal, Has, Lifecycle, Order, Step
from roost_vm.drivers.contract import SnapshotError
from roost_vm.errors import LimitError, RoostError, UnavailableError
from roost_vm.tasks import Tasks

log = logging.getLogger(__name__)

Work = Callable[[], Coroutine[Any, Any, None]]
MAX_ORDERS = 64
MAX_LOSSES, LOSS_WINDOW_SECONDS = 10, 10
"""A guest that drops its link more often than this is stopped."""


@dataclass
class _Waiting:
    work: Work | None
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: RoostError | None = None


class Conductor:
    """`admit` waits for memory. `changed` is told the step that ended well, if one did, after every change."""

    def __init__(
        self, has: Has, steps: LifecycleSteps[Any], admit: Work, changed: Callable[[Step | None], None]
    ) -> None:
        self.lifecycle = Lifecycle(has)
        self.tasks = Tasks()
        self._steps = steps
        self._admit = admit
        self._changed = changed
        self._waiting: dict[Order, _Waiting] = {}
        self._losses: deque[float] = deque(maxlen=MAX_LOSSES)
        self._ordered = asyncio.Event()
        self._closing: str | None = None

    def order(self, goal: Goal, work: Work | None = None) -> _Waiting:
        if self._closing:
            raise UnavailableError(self._closing)
        if goal is not Goal.AWAKE and len(self._waiting) >= MAX_ORDERS:
            raise LimitError(f"The limit of {MAX_ORDERS} waiting requests for this machine is reached. Try again soon.")
        return self._order(goal, work)

    def _order(self, goal: Goal, work: Work | None) -> _Waiting:
        waiting = self._waiting.setdefault(self.lifecycle.order(goal, work is not None), _Waiting(work))
        self._ordered.set()
        self.advance()
        return waiting

    async def reach(self, goal: Goal, work: Work | None = None) -> None:
        """Bring the machine to `goal` and then do `work`. If the caller is cancelled, that goes on regardless."""
        waiting = self.order(goal, work)
        await waiting.done.wait()
        if waiting.error:
            raise type(waiting.error)(str(waiting.error))

    async def close(self, goal: Goal, reason: str) -> None:
        """Refuse orders from now on, give up any wake that has not reached a guest, and come to rest at `goal`."""
        self._closing = reason
        await self._order(goal, None).done.wait()
        await self.tasks.close()

    async def let_go(self, reason: str) -> None:
        """Refuse orders from now on, and drop those in hand, leaving the machine as a crash of the server would."""
        self._closing = reason
        await self.tasks.close()
        for waiting in self._waiting.values():
            waiting.error = UnavailableError(reason)
            waiting.done.set()

    def link_lost(self) -> None:
        if self.lifecycle.has is Has.LINK and self.lifecycle.step is None:
            self._losses.append(time.monotonic())
            self.lifecycle.link_lost()
            self.advance()

    def advance(self, succeeded: Step | None = None) -> None:
        if step := self.lifecycle.advance():
            self.tasks.spawn(self._take(step))
        self._changed(succeeded)
        for order in self.lifecycle.take_finished():
            self._waiting.pop(order).done.set()

    async def _take(self, step: Step) -> None:
        first = self.lifecycle.orders[0] if self.lifecycle.orders else None
        try:
            await self._perform(step)
        except Exception as failure:
            error = _for_people(failure, step)
            await self._recover(step, error)
            if first and first.error:
                self._waiting[first].error = error
            self.advance()
        else:
            self.lifecycle.succeeded()
            self.advance(step)

    async def _recover(self, step: Step, error: RoostError) -> None:
        if step is Step.ADMIT and self.lifecycle.should_defer and not self._closing:
            self.lifecycle.deferred()
        elif step is Step.RESUME and not isinstance(error, SnapshotError) and self._steps.still_suspended:
            self.lifecycle.postponed(str(error))
        else:
            if step not in (Step.ADMIT, Step.WORK):
                await self._clear()
            self.lifecycle.failed(str(error))

    async def _perform(self, step: Step) -> None:
        match step:
            case Step.ADMIT if self._closing:
                raise UnavailableError(self._closing)
            case Step.ADMIT:
                await unless(self._admit(), self._until(lambda: self.lifecycle.should_defer))
            case Step.BOOT:
                await unless(self._steps.boot(), self._until(lambda: self._closing))
            case Step.RESUME:
                await self._steps.resume()
            case Step.ATTACH:
                if len(self._losses) == MAX_LOSSES and time.monotonic() - self._losses[0] < LOSS_WINDOW_SECONDS:
                    self._losses.clear()
                    raise RoostError(f"The machine dropped its link {MAX_LOSSES} times in {LOSS_WINDOW_SECONDS} s.")
                await self._steps.attach()
            case Step.SUSPEND:
                await self._steps.suspend()
            case Step.SHUT_DOWN:
                await self._steps.shut_down()
            case Step.DROP:
                await self._steps.drop()
            case Step.WORK:
                work = self._waiting[self.lifecycle.orders[0]].work
                assert work
                await work()

    async def _until(self, condition: Callable[[], object]) -> str:
        while not condition():
            self._ordered.clear()
            await self._ordered.wait()
        return self._closing or "Another order comes first."

    async def _clear(self) -> None:
        try:
            await self._steps.clear()
        except Exception:
            log.exception("What was left of a machine could not be cleared away")


def _for_people(error: Exception, step: Step) -> RoostError:
    if isinstance(error, RoostError):
        return error
    if isinstance(error, OSError):
        log.warning("A machine's %s step failed: %s", step.name.lower(), error)
        return UnavailableError(f"The host reported an error: {error.strerror or error}.")
    log.error("A machine's %s step failed", step.name.lower(), exc_info=error)
    return UnavailableError("The machine failed unexpectedly; the server's log has the details.")
