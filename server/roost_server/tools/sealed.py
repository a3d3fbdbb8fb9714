"""Records that hold credentials, kept encrypted by user and name."""

import logging
from typing import Generic, TypeVar

import msgspec
from sqlalchemy import delete, select

from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_server.tools.tables import SealedRecordRow
from roost_vm.errors import RoostError

log = logging.getLogger(__name__)
T = TypeVar("T")


class SealedRecords(Generic[T]):
    def __init__(self, db: Database, cipher: Cipher, kind: str, shape: type[T]) -> None:
        self._db = db
        self._cipher = cipher
        self._kind = kind
        self._shape = shape

    async def all(self, user_id: str) -> dict[str, T]:
        query = select(SealedRecordRow).filter_by(user_id=user_id, kind=self._kind).order_by(SealedRecordRow.name)
        rows = await self._db.run(lambda session: session.scalars(query).all())
        records = {}
        for row in rows:
            try:
                plain = self._cipher.decrypt(row.sealed, self._context(user_id, row.name))
            except RoostError as error:  # It counts as missing, so that it can be set again and blocks no other tool.
                log.warning("%s %s: %s", self._kind, row.name, error)
            else:
                records[row.name] = msgspec.json.decode(plain, type=self._shape)
        return records

    async def put(self, user_id: str, name: str, record: T) -> None:
        sealed = self._cipher.encrypt(msgspec.json.encode(record), self._context(user_id, name))
        row = SealedRecordRow(user_id=user_id, kind=self._kind, name=name, sealed=sealed)
        await self._db.run(lambda session: session.merge(row))

    async def remove(self, user_id: str, name: str) -> None:
        query = delete(SealedRecordRow).filter_by(user_id=user_id, kind=self._kind, name=name)
        await self._db.run(lambda session: session.execute(query))

    def _context(self, user_id: str, name: str) -> str:
        return f"tools {self._kind} {user_id} {name}"
