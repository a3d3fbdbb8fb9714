"""What each user, or an admin for them, has chosen: policies, budget and git identity."""

import asyncio
from collections.abc import Callable
from typing import Literal

import msgspec

from roost_server.egress.shapes import Budget, GitIdentity, Policy
from roost_server.egress.tables import PreferencesRow
from roost_server.store.database import Database


class Chosen(msgspec.Struct, frozen=True):
    version: Literal[1] = 1
    policy: Policy = Policy()
    server_policy: Policy | None = None
    """Set by an admin, in place of the server's."""
    budget: Budget | None = None
    """Set by an admin, in place of the server's."""
    git: GitIdentity = GitIdentity()
    sign_ins: tuple[str, ...] = ()
    """The names of the agents that the user signs in to an account of their own. The logins are in the machines."""


class EgressPreferences:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._chosen: dict[str, Chosen] = {}
        self._changing = asyncio.Lock()

    async def of(self, user_id: str) -> Chosen:
        if chosen := self._chosen.get(user_id):
            return chosen
        async with self._changing:
            return await self._load(user_id)

    async def change(self, user_id: str, edit: Callable[[Chosen], Chosen]) -> None:
        async with self._changing:
            document = msgspec.json.encode(edit(await self._load(user_id))).decode()
            self.forget(user_id)
            await self._db.run(lambda session: session.merge(PreferencesRow(user_id=user_id, document=document)))

    def forget(self, user_id: str) -> None:
        self._chosen.pop(user_id, None)

    async def _load(self, user_id: str) -> Chosen:
        if user_id not in self._chosen:
            row = await self._db.run(lambda session: session.get(PreferencesRow, user_id))
            self._chosen[user_id] = msgspec.json.decode(row.document, type=Chosen) if row else Chosen()
        return self._chosen[user_id]
