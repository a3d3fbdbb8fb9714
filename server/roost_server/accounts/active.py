"""Refuses a user who is suspended or removed, whatever of theirs still runs."""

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
        async with self._accounts.until_locked_out(ForbiddenError(SUSPENDED), user_id):
            await self.require(user_id)
            yield

    def close(self) -> None:
        self._watches.close()
