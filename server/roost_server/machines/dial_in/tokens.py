"""The secrets with which machines dial in. A machine has one at a time, and only its hash is stored."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterator

from roost_server.accounts.accounts import Accounts
from roost_server.http.throttle import Throttle
from roost_server.machines.machine import Machine
from roost_server.machines.machines import Machines
from roost_server.machines.tables import MachineRow
from roost_server.store.cipher import token_digest
from roost_vm.errors import ForbiddenError
from roost_vm.link.messages.dial import TOKEN_PREFIX, TokenRefusedError

REFUSED = "The machine's token is wrong, expired or revoked. Get a new one with `roost machine token NAME`."


async def issue_token(machine: Machine, seconds: float | None = None) -> str:
    """Replace the machine's token. With `seconds` it is a ticket, which the link's route takes only once."""
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    await machine.record.save(token_hash=token_digest(token), token_expires_at=seconds and time.time() + seconds)
    return token


class MachineTokens:
    def __init__(self, machines: Machines, accounts: Accounts) -> None:
        self._machines = machines
        self._accounts = accounts
        self._failures = Throttle()
        self._calls: dict[asyncio.Event, Machine] = {}
        self._exchanging = asyncio.Lock()

    async def admit(self, token: str, address: str, *, ws_term: bool) -> Machine:
        """The machine that `token` belongs to, if it is of the kind that the route serves."""
        for machine in await self._machines.where(MachineRow.token_hash == token_digest(token)):
            row = machine.record.row
            if (row.driver == "ws-term") == ws_term and time.time() < (row.token_expires_at or float("inf")):
                if (await self._accounts.user(machine.user_id)).suspended:
                    raise ForbiddenError("This machine's user is suspended.")
                return machine
        self._failures.attempt(address)
        raise TokenRefusedError(REFUSED)

    async def exchange(self, machine: Machine, token: str) -> str | None:
        """If `token` is a ticket, spend it and return the lasting token that takes its place."""
        async with self._exchanging:
            if machine.record.row.token_hash != token_digest(token):
                raise TokenRefusedError(REFUSED)
            return await issue_token(machine) if machine.record.row.token_expires_at else None

    @contextlib.contextmanager
    def call(self, machine: Machine) -> Iterator[asyncio.Event]:
        """Give an event that is set if the machine is locked out during the block."""
        locked_out = asyncio.Event()
        self._calls[locked_out] = machine
        try:
            with self._accounts.watch(locked_out.set, machine.user_id):
                yield locked_out
        finally:
            del self._calls[locked_out]

    def lock_out(self, machine: Machine) -> None:
        for locked_out, caller in self._calls.items():
            if caller is machine:
                locked_out.set()
