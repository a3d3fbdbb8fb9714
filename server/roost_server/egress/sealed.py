"""Named values, encrypted in the database and kept in memory once read."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from roost_server.egress.tables import SealedRow
from roost_server.http.versions import require_version, version_of
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import ConflictError

SERVER = ""
"""The owner of what belongs to no one user."""


class Seen(NamedTuple):
    """The version that a write was made from: empty for no value, and None for any."""

    version: str | None
    what: str
    """Starts a sentence: "The secret npm"."""


class _Opened(NamedTuple):
    values: dict[str, str]
    versions: dict[str, str]
    """Of the sealed forms, which tell nothing of the values."""


class SealedValues:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._cipher = cipher
        self._opened: dict[str, _Opened] = {}
        self._changing = asyncio.Lock()

    async def of(self, owner: str) -> Mapping[str, str]:
        return (await self._open(owner)).values

    async def versions(self, owner: str) -> Mapping[str, str]:
        return (await self._open(owner)).versions

    async def put(self, owner: str, name: str, value: str, seen: Seen | None = None) -> str:
        """Return the new version."""
        sealed = self._cipher.encrypt(value.encode(), _purpose(owner, name))
        row = SealedRow(owner=owner, name=name, user_id=owner or None, value=sealed)
        await self._write(owner, name, seen, lambda session: session.merge(row))
        return version_of(sealed)

    async def remove(self, owner: str, name: str, seen: Seen | None = None) -> None:
        query = delete(SealedRow).where(SealedRow.owner == owner, SealedRow.name == name)
        await self._write(owner, name, seen, lambda session: session.execute(query))

    def forget(self, owner: str) -> None:
        self._opened.pop(owner, None)

    async def _open(self, owner: str) -> _Opened:
        if opened := self._opened.get(owner):
            return opened
        query = select(SealedRow.name, SealedRow.value).where(SealedRow.owner == owner)
        async with self._changing:
            rows = await self._db.run(lambda session: session.execute(query).all())
            values = {name: self._cipher.decrypt(value, _purpose(owner, name)).decode() for name, value in rows}
            opened = self._opened[owner] = _Opened(values, {name: version_of(value) for name, value in rows})
        return opened

    async def _write(self, owner: str, name: str, seen: Seen | None, write: Callable[[Session], object]) -> None:
        def checked(session: Session) -> None:
            if seen:
                row = session.get(SealedRow, (owner, name))
                if row and seen.version == "":
                    raise ConflictError(f"{seen.what} is already set, so nothing was saved. Look at it first.")
                require_version(seen.version, version_of(row.value) if row else "", seen.what)
            write(session)

        async with self._changing:
            self.forget(owner)
            await self._db.run(checked)


def _purpose(owner: str, name: str) -> str:
    """Binds a value to its row, so that one copied to another user's does not decrypt."""
    return f"egress/1/{owner}/{name}"
