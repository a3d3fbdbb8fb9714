"""Named profiles: the cookies and storage that one lease leaves for the next, encrypted."""

from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from roost_harness.text import headline
from roost_server.browser.tables import BrowserProfileRow
from roost_server.browser.vault.entries import check_name
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import LimitError, NotFoundError

if TYPE_CHECKING:
    from playwright.async_api import StorageState

MAX_PROFILES = 50
MAX_STATE_BYTES = 8 * 1024 * 1024


class Profile(msgspec.Struct):
    name: str
    saved_at: float | None


class Profiles:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._cipher = cipher

    async def all(self, user_id: str) -> list[Profile]:
        query = select(BrowserProfileRow).filter_by(user_id=user_id).order_by(BrowserProfileRow.name)
        return await self._db.run(lambda session: [Profile(row.name, row.saved_at) for row in session.scalars(query)])

    async def load(self, user_id: str, name: str) -> "StorageState | None":
        """What the profile holds. A new name makes an empty one."""

        def read(session: Session) -> bytes | None:
            if row := session.get(BrowserProfileRow, (user_id, check_name(name))):
                return row.sealed
            if session.query(BrowserProfileRow).filter_by(user_id=user_id).count() >= MAX_PROFILES:
                raise LimitError(f"The limit of {MAX_PROFILES} browser profiles is reached. Use or remove one.")
            session.add(BrowserProfileRow(user_id=user_id, name=name))
            return None

        if sealed := await self._db.run(read):
            state: StorageState = msgspec.json.decode(self._cipher.decrypt(sealed, _context(user_id, name)))
            return state
        return None

    async def save(self, user_id: str, name: str, state: "StorageState", now: float) -> bool:
        """Returns False, and changes nothing, if it is over the limit."""
        if len(plain := msgspec.json.encode(state)) > MAX_STATE_BYTES:
            return False
        sealed = self._cipher.encrypt(plain, _context(user_id, name))
        query = update(BrowserProfileRow).filter_by(user_id=user_id, name=name).values(sealed=sealed, saved_at=now)
        await self._db.run(lambda session: session.execute(query))
        return True

    async def remove(self, user_id: str, name: str) -> None:
        query = delete(BrowserProfileRow).filter_by(user_id=user_id, name=name).returning(BrowserProfileRow.name)
        if not await self._db.run(lambda session: session.scalars(query).all()):
            raise NotFoundError(f"There is no browser profile {headline(name, 80)!r}.")


def _context(user_id: str, name: str) -> str:
    return f"browser profile.1 {user_id} {name}"
