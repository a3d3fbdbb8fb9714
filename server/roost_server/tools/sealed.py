"""Records that hold credentials, kept encrypted by user and name."""

from typing import Generic, TypeVar

import msgspec
from sqlalchemy import delete, select

from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.tools.tables import ServiceRow

T = TypeVar("T")


class Sealed(Generic[T]):
    def __init__(self, db: Database, cipher: Cipher, kind: str, shape: type[T]) -> None:
        self._db = db
        self._cipher = cipher
        self._kind = kind
        self._shape = shape

    async def all(self, user_id: str) -> dict[str, T]:
        query = select(ServiceRow).filter_by(user_id=user_id, kind=self._kind).order_by(ServiceRow.name)
        rows = await self._db.run(lambda session: session.scalars(query).all())
        opened = {row.name: self._cipher.decrypt(row.sealed, self._context(user_id, row.name)) for row in rows}
        return {name: msgspec.json.decode(plain, type=self._shape) for name, plain in opened.items()}

    async def put(self, user_id: str, name: str, record: T) -> None:
        sealed = self._cipher.encrypt(msgspec.json.encode(record), self._context(user_id, name))
        row = ServiceRow(user_id=user_id, kind=self._kind, name=name, sealed=sealed)
        await self._db.run(lambda session: session.merge(row))

    async def remove(self, user_id: str, name: str) -> None:
        query = delete(ServiceRow).filter_by(user_id=user_id, kind=self._kind, name=name)
        await self._db.run(lambda session: session.execute(query))

    def _context(self, user_id: str, name: str) -> str:
        return f"tools {self._kind} {user_id} {name}"
