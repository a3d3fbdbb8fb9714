"""Keeps each user's entries encrypted, and remembers what was typed into pages so that it stays hidden."""

import asyncio
import hmac
import time
import weakref
from collections.abc import Sequence
from functools import partial

import msgspec
from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from roost_harness.text import headline
from roost_server.browser.tables import VaultEntryRow, VaultFillRow
from roost_server.browser.vault.entries import (
    MAX_NAME_CHARS,
    Entry,
    VaultEntryChange,
    VaultEntryView,
    check_name,
    checked,
)
from roost_server.browser.vault.hiding import Hider
from roost_server.http.feed import Feed
from roost_server.http.versions import require_version, version_of
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError, RoostError

MAX_ENTRIES = 5000
MAX_FILLS = 500


class Vault:
    def __init__(self, db: Database, cipher: Cipher, feed: Feed) -> None:
        self._db = db
        self._cipher = cipher
        self._feed = feed
        self._imports: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def entries(self, user_id: str) -> dict[str, Entry]:
        sealed = await self._db.run(lambda session: _sealed(session, user_id))
        return await asyncio.to_thread(self._opened, user_id, sealed)

    async def find(self, user_id: str, name: str) -> Entry | None:
        return await self._db.run(lambda session: self.find_in(session, user_id, name))

    async def entry(self, user_id: str, name: str) -> Entry:
        if entry := await self.find(user_id, name):
            return entry
        raise NotFoundError(f"The vault has no {headline(name, 80)!r}. See `tools vault list`, or request it.")

    async def put(self, user_id: str, name: str, change: VaultEntryChange) -> Entry:
        """Add an entry or change one."""

        def merge(session: Session) -> Entry:
            old = self.find_in(session, user_id, name)
            if old and change.version == "":
                raise ConflictError(
                    f"There is already an entry called {name}. Choose another name, or change that one."
                )
            require_version(change.version, self.version(user_id, old), f"The entry {name}")
            return self.put_in(session, user_id, name, change.applied(old))

        saved = await self._db.run(merge)
        self.announce(user_id)
        return saved

    async def add_all(self, user_id: str, logins: Sequence[tuple[str, Entry]]) -> list[str]:
        """Add those that are not there yet, numbering names that are taken. Returns the new names."""

        def add(session: Session, before: dict[str, bytes], new: dict[str, bytes]) -> bool:
            if _sealed(session, user_id) != before:
                return False
            if new:
                rows = [{"user_id": user_id, "name": name, "sealed": sealed} for name, sealed in new.items()]
                session.connection().execute(insert(VaultEntryRow), rows)
            return True

        def seal(before: dict[str, bytes]) -> dict[str, bytes]:
            named = _named(logins, self._opened(user_id, before))
            return {name: self._seal(user_id, name, entry) for name, entry in named.items()}

        # Everyone shares the database's thread, so the work is done outside it, and again if the vault has changed.
        async with self._imports.setdefault(user_id, asyncio.Lock()):
            while True:
                before = await self._db.run(lambda session: _sealed(session, user_id))
                new = await asyncio.to_thread(seal, before)
                if await self._db.run(partial(add, before=before, new=new)):
                    break
        self.announce(user_id)
        return list(new)

    async def remove(self, user_id: str, name: str) -> None:
        query = delete(VaultEntryRow).filter_by(user_id=user_id, name=name).returning(VaultEntryRow.name)
        if not await self._db.run(lambda session: session.scalars(query).all()):
            raise NotFoundError(f"The vault has no {headline(name, 80)!r}.")
        self.announce(user_id)

    async def note_fill(self, user_id: str, value: str, seconds: float) -> None:
        """Hide `value` for `seconds` from now. Call it before the value reaches a page."""
        sealed = self._cipher.encrypt(value.encode(), f"vault fill.1 {user_id}")
        row = VaultFillRow(
            user_id=user_id, digest=self._digest(user_id, value), sealed=sealed, hidden_until=time.time() + seconds
        )

        def note(session: Session) -> None:
            session.execute(delete(VaultFillRow).where(VaultFillRow.hidden_until < time.time()))
            # Refusing, and not forgetting the oldest, keeps a flood of fills from uncovering one.
            full = session.query(VaultFillRow).filter_by(user_id=user_id).count() >= MAX_FILLS
            if full and not session.get(VaultFillRow, (user_id, row.digest)):
                raise LimitError(f"The limit of {MAX_FILLS} values that were filled lately is reached. Try tomorrow.")
            session.merge(row)

        await self._db.run(note)

    async def was_filled(self, user_id: str, value: str) -> bool:
        key = (user_id, self._digest(user_id, value))
        return await self._db.run(lambda session: session.get(VaultFillRow, key) is not None)

    async def hider(self, user_id: str) -> Hider:
        fills = select(VaultFillRow.sealed).filter_by(user_id=user_id).where(VaultFillRow.hidden_until > time.time())
        sealed = await self._db.run(lambda session: session.scalars(fills).all())
        entries = (await self.entries(user_id)).values()

        def gather() -> Hider:
            typed = [self._open(each, f"vault fill.1 {user_id}").decode() for each in sealed]
            return Hider(typed, (value for entry in entries for value in (entry.password, entry.totp, entry.text)))

        return await asyncio.to_thread(gather)

    def announce(self, user_id: str) -> None:
        self._feed.changed(user_id, "/api/v1/vault")

    def version(self, user_id: str, entry: Entry | None) -> str:
        """Keyed, so that it confirms no guess at a password."""
        return version_of(self._digest(user_id, msgspec.json.encode(entry).decode())) if entry else ""

    def listed(self, user_id: str, name: str, entry: Entry) -> VaultEntryView:
        version = self.version(user_id, entry)
        return VaultEntryView(name, entry.sites, list(entry.given()), entry.senders, entry.username, version)

    def find_in(self, session: Session, user_id: str, name: str) -> Entry | None:
        row = session.get(VaultEntryRow, (user_id, name))
        return self._entry(user_id, name, row.sealed) if row else None

    def put_in(self, session: Session, user_id: str, name: str, entry: Entry) -> Entry:
        """Replace the entry as part of the caller's transaction. The caller announces it."""
        entry = checked(entry)
        if not session.get(VaultEntryRow, (user_id, check_name(name))):
            _check_room(session.query(VaultEntryRow).filter_by(user_id=user_id).count())
        session.merge(VaultEntryRow(user_id=user_id, name=name, sealed=self._seal(user_id, name, entry)))
        return entry

    def _opened(self, user_id: str, sealed: dict[str, bytes]) -> dict[str, Entry]:
        return {name: self._entry(user_id, name, each) for name, each in sealed.items()}

    def _entry(self, user_id: str, name: str, sealed: bytes) -> Entry:
        plain = self._open(sealed, f"vault entry.1 {user_id} {name}")
        return msgspec.json.decode(plain, type=Entry) if plain else Entry(sites=())

    def _open(self, sealed: bytes, context: str) -> bytes:
        """What cannot be read counts as empty: every tool's result passes the mask, and must not fail with it."""
        try:
            return self._cipher.decrypt(sealed, context)
        except RoostError:
            return b""

    def _seal(self, user_id: str, name: str, entry: Entry) -> bytes:
        return self._cipher.encrypt(msgspec.json.encode(entry), f"vault entry.1 {user_id} {name}")

    def _digest(self, user_id: str, value: str) -> str:
        return hmac.digest(self._cipher.derive(f"vault fills {user_id}"), value.encode(), "sha256").hex()


def _sealed(session: Session, user_id: str) -> dict[str, bytes]:
    query = select(VaultEntryRow.name, VaultEntryRow.sealed).filter_by(user_id=user_id).order_by(VaultEntryRow.name)
    return dict(session.execute(query).all())


def _named(logins: Sequence[tuple[str, Entry]], entries: dict[str, Entry]) -> dict[str, Entry]:
    """The logins that are not among `entries`, each under a free name."""
    known, new, last_numbers = set(entries.values()), dict[str, Entry](), dict[str, int]()
    for name, entry in logins:
        if entry not in known:
            _check_room(len(entries) + len(new))
            stem = name[: MAX_NAME_CHARS - 5]
            while name in entries or name in new:
                last_numbers[stem] = last_numbers.get(stem, 1) + 1
                name = f"{stem}-{last_numbers[stem]}"
            new[name] = entry
            known.add(entry)
    return new


def _check_room(count: int) -> None:
    if count >= MAX_ENTRIES:
        raise LimitError(f"That is over the vault's limit of {MAX_ENTRIES} entries, so nothing was added.")
