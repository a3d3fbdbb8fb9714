"""Keeps each session with an MCP server open for a while, since a server may hold state from one call to the next."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

from roost_vm.errors import RoostError, UnavailableError
from roost_vm.tasks import Tasks

S = TypeVar("S")
Opener = Callable[[], contextlib.AbstractAsyncContextManager[S]]

IDLE_SECONDS = 300


class _Kept(Generic[S]):
    """A session is opened and closed by one task of its own, as the SDK requires."""

    def __init__(self, opener: Opener[S], tasks: Tasks) -> None:
        self.session: S | None = None
        self.failure: RoostError = UnavailableError("The connection to the MCP server was closed.")
        self.users = 0
        self.timer: asyncio.TimerHandle | None = None
        self.settled = asyncio.Event()
        self.task = tasks.spawn(self._hold(opener))
        self.task.add_done_callback(lambda _: self.settled.set())

    async def _hold(self, opener: Opener[S]) -> None:
        try:
            async with opener() as self.session:
                self.settled.set()
                await asyncio.Event().wait()
        except RoostError as error:
            self.failure = error
        finally:
            self.session = None

    def close(self) -> None:
        if not self.task.cancelling():  # A second cancellation would cut its clean-up short.
            self.task.cancel()


class Pool(Generic[S]):
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], _Kept[S]] = {}
        self._all: set[_Kept[S]] = set()
        self._tasks = Tasks()

    @contextlib.asynccontextmanager
    async def session(self, user_id: str, name: str, opener: Opener[S]) -> AsyncIterator[S]:
        """Users share no session. After a failure, the next call gets a new one."""
        key = (user_id, name)
        kept = self._kept.get(key)
        if kept is None or kept.task.done() or kept.task.cancelling():
            kept = self._kept[key] = new = _Kept(opener, self._tasks)
            self._all.add(new)
            new.task.add_done_callback(lambda _: self._ended(key, new))
        if kept.timer:
            kept.timer.cancel()
        kept.users += 1
        try:
            await kept.settled.wait()
            if kept.session is None:
                raise kept.failure
            yield kept.session
        except BaseException:
            self._retire(key, kept)
            raise
        finally:
            kept.users -= 1
            if not kept.users and self._kept.get(key) is kept:
                kept.timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, kept.close)
            elif not kept.users:
                kept.close()

    def drop(self, user_id: str, name: str | None = None) -> None:
        """Close one of a user's sessions, or all, as soon as no call uses it."""
        for key, kept in list(self._kept.items()):
            if key[0] == user_id and name in (None, key[1]):
                self._retire(key, kept)
                if not kept.users:
                    kept.close()

    async def close(self) -> None:
        for kept in self._all:
            kept.close()
        await asyncio.gather(*(kept.task for kept in self._all), return_exceptions=True)

    def _retire(self, key: tuple[str, str], kept: _Kept[S]) -> None:
        if self._kept.get(key) is kept:
            del self._kept[key]

    def _ended(self, key: tuple[str, str], kept: _Kept[S]) -> None:
        self._retire(key, kept)
        self._all.discard(kept)
        if kept.timer:
            kept.timer.cancel()
