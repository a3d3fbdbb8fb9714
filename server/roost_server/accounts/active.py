"""Refuses a user who is suspended or removed, whatever of theirs still runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from roost_server.accounts.accounts import Accounts
from roost_vm.errors import ForbiddenError, NotFoundError

SUSPENDED = "This account is suspended. Ask the server's admin."


class ActiveUsers:
    """Remembers who is active, so that a machine's connections cost no look-ups in the database."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._active: dict[str, bool] = {}
        self._watches = contextlib.ExitStack()

    async def require(self, user_id: str) -> None:
        if self._active.get(user_id):
            return
        if user_id not in self._active:
            self._active[user_id] = False
            self._watches.enter_context(self._accounts.watch(lambda: self._active.update({user_id: False}), user_id))
        try:
            user = await self._accounts.user(user_id)
        except NotFoundError:
            raise ForbiddenError("This account was removed.") from None
        if user.suspended:
            raise ForbiddenError(SUSPENDED)
        self._active[user_id] = True

    @contextlib.asynccontextmanager
    async def while_active(self, user_id: str) -> AsyncIterator[None]:
        """Refuse to enter the block, or break it off."""
        try:
            async with asyncio.timeout(None) as cut:
                with self._accounts.watch(lambda: None if cut.expired() else cut.reschedule(0), user_id):
                    await self.require(user_id)
                    yield
        except TimeoutError:
            if not cut.expired():
                raise
            raise ForbiddenError(SUSPENDED) from None

    def close(self) -> None:
        self._watches.close()
