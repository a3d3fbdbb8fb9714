"""Named values, encrypted in the database and kept in memory once read."""

import asyncio
from collections.abc import Mapping

from sqlalchemy import delete, select

from roost_server.egress.tables import SealedRow
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database

SERVER = ""
"""The owner of what belongs to no one user."""


class Vault:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._cipher = cipher
        self._values: dict[str, dict[str, str]] = {}
        self._changing = asyncio.Lock()

    async def of(self, owner: str) -> Mapping[str, str]:
        if (values := self._values.get(owner)) is not None:
            return values
        query = select(SealedRow.name, SealedRow.value).where(SealedRow.owner == owner)
        async with self._changing:
            rows = await self._db.run(lambda session: session.execute(query).all())
            values = {name: self._cipher.decrypt(value, _purpose(owner, name)).decode() for name, value in rows}
            self._values[owner] = values
        return values

    async def put(self, owner: str, name: str, value: str) -> None:
        row = SealedRow(
            owner=owner,
            name=name,
            user_id=owner or None,
            value=self._cipher.encrypt(value.encode(), _purpose(owner, name)),
        )
        async with self._changing:
            self.forget(owner)
            await self._db.run(lambda session: session.merge(row))

    async def remove(self, owner: str, name: str) -> None:
        query = delete(SealedRow).where(SealedRow.owner == owner, SealedRow.name == name)
        async with self._changing:
            self.forget(owner)
            await self._db.run(lambda session: session.execute(query))

    def forget(self, owner: str) -> None:
        self._values.pop(owner, None)


def _purpose(owner: str, name: str) -> str:
    """Binds a value to its row, so that one copied to another user's does not decrypt."""
    return f"egress/1/{owner}/{name}"
