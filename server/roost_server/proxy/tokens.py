"""The per-boot tokens that stand for the model key in machines."""

import hmac
from collections.abc import Awaitable, Callable

from roost_server.egress.sealed import SealedValues
from roost_server.egress.wire.exchange import Headers
from roost_server.inference.keys import (
    credential,
    new_token,
)
from roost_server.machines.machine import Machine


class BootTokens:
    """Stored, so that programs in a machine that outlives the server keep their way to the model."""

    def __init__(self, sealed: SealedValues, may_infer: Callable[[str], Awaitable[bool]]) -> None:
        self._sealed = sealed
        self.may_infer = may_infer
        """Whether a user's machines get a token and a route to the model. Asked at each request."""

    async def current(self, machine: Machine, *, renew: bool = False) -> str:
        name = f"token/{machine.id}"
        token = None if renew else (await self._sealed.of(machine.user_id)).get(name)
        if token is None:
            await self._sealed.put(machine.user_id, name, token := new_token())
        return token

    async def forget(self, machine: Machine) -> None:
        await self._sealed.remove(machine.user_id, f"token/{machine.id}")

    async def are_current(self, machine: Machine, headers: Headers) -> bool:
        token = await self.current(machine)
        return bool(headers) and all(hmac.compare_digest(credential(value), token.encode()) for _, value in headers)
