"""The budget of users who have none of their own: the smaller of the operator's setting and an admin's choice."""

import asyncio

from roost_server.egress.sealed import SERVER, SealedValues
from roost_server.http.versions import require_version, version_of
from roost_server.inference.shapes import DefaultBudget, NewBudget
from roost_vm.errors import ConflictError

_NAME = "budget"


class ServerBudget:
    def __init__(self, sealed: SealedValues, configured: int | None) -> None:
        self._sealed = sealed
        self._configured = configured
        self._changing = asyncio.Lock()

    async def get(self) -> DefaultBudget:
        chosen = (await self._sealed.of(SERVER)).get(_NAME)
        tokens = min((int(each) for each in (self._configured, chosen) if each is not None), default=None)
        return DefaultBudget(tokens, self._configured, version_of(tokens))

    async def put(self, new: NewBudget) -> None:
        if self._configured is not None and (new.tokens is None or new.tokens > self._configured):
            raise ConflictError(
                f"The server's operator set a default of {self._configured:,} tokens, and only they can raise it. "
                "You can give one user more in Settings, under Users."
            )
        async with self._changing:
            require_version(new.version, (await self.get()).version, "The default budget")
            if new.tokens is None:
                await self._sealed.remove(SERVER, _NAME)
            else:
                await self._sealed.put(SERVER, _NAME, str(new.tokens))
