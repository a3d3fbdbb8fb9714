"""An owner for background tasks: it keeps them, logs their errors and cancels them."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from typing import Any, Self, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")


class Tasks:
    """Unlike `asyncio.TaskGroup`, one task's failure is logged and leaves the others running."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T], name: str | None = None) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name=name or getattr(work, "__qualname__", None))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)

    async def close(self) -> None:
        """Cancel every task and wait until they have ended."""
        while others := self._running - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
            self._running -= others

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def first_of(*work: Awaitable[object]) -> None:
    """Run all of `work` until one ends, cancel the rest, and raise what that one raised."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def within(work: Awaitable[T], seconds: float) -> T:
    """The result of `work`, or `TimeoutError`.

    Python 3.11's `asyncio.wait_for` swallows a cancellation that comes as the work ends, so its caller runs on.
    On Debian 12's 3.11.2, `asyncio.timeout` raises `CancelledError` instead while a cancelled task tidies up.
    """
    task = asyncio.ensure_future(work)
    await first_of(task, asyncio.sleep(seconds))
    try:
        return task.result()
    except asyncio.CancelledError:  # `cancelled()` is never true of what `gather` returns.
        raise TimeoutError from None
