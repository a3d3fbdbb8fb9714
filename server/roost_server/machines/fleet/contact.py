"""The gateway's link to one runner, kept across lost connections."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from roost_vm.drivers.dial_out import Line
from roost_vm.errors import RoostError, UnavailableError
from roost_vm.link import Link, LinkLostError, Services
from roost_vm.link.messages.fleet import Identify, Identity

log = logging.getLogger(__name__)
T = TypeVar("T")

IDENTITY_BYTES = 1024
RETRY_SECONDS = 0.05


class NodeLostError(UnavailableError):
    pass


class RunnerLink:
    """The owner runs `keep`. A runner that has been silent for `patience_seconds` counts as lost."""

    def __init__(self, line: Line, fence: int, patience_seconds: float) -> None:
        self.runner: Identity | None = None
        """Known once it has called."""
        self._line = line
        self._fence = fence
        self._patience_seconds = patience_seconds
        self._link: Link | None = None
        self._silent_since = time.monotonic()
        self._answered = asyncio.Event()

    async def keep(self) -> None:
        """Answer the runner's calls, for ever."""
        while True:
            try:
                await self._converse(await Link.dial(await self._line.pick_up(), Services()))
            except RoostError as error:
                log.log(logging.DEBUG if isinstance(error, LinkLostError) else logging.WARNING, "A runner: %s", error)

    async def _converse(self, link: Link) -> None:
        try:
            runner = await link.call(Identify(), Identity, IDENTITY_BYTES)
            if runner.fence != self._fence:
                raise RoostError(f"Run {runner.fence} called, and the machine is at run {self._fence}.")
            self.runner, self._link = runner, link
            self._answered.set()
            await link.closed()
            self._silent_since = time.monotonic()
        finally:
            self._link = None
            self._answered.clear()
            link.close()

    async def answers_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._answered.wait()
        return self._link is not None

    async def link(self) -> Link:
        while self._link is None or self._link.is_closed:
            if self._link:  # `keep` is about to notice.
                await asyncio.sleep(RETRY_SECONDS)
            elif (left := self._silent_since + self._patience_seconds - time.monotonic()) > 0:
                await self.answers_within(left)
            else:
                node = f"The node {self.runner.node_name}" if self.runner else "The machine's node"
                raise NodeLostError(f"{node} stopped answering.")
        return self._link

    async def ask(self, exchange: Callable[[Link], Awaitable[T]]) -> T:
        """Carry out `exchange`, from the start again if the connection is lost in the middle of it."""
        while True:
            with contextlib.suppress(LinkLostError):
                return await exchange(await self.link())
            await asyncio.sleep(RETRY_SECONDS)
