"""Share links: whoever holds one may watch a terminal, or type in it, until it expires or is revoked."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterator
from functools import partial

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import User
from roost_server.machines.machine import Machine
from roost_server.store.base import new_id
from roost_server.store.cipher import token_digest
from roost_server.store.database import Database
from roost_server.terminals.saved import MAX_LIST_BYTES
from roost_server.terminals.shapes import NewShare
from roost_server.terminals.tables import Share
from roost_vm.errors import LimitError, NotFoundError, UnauthorizedError
from roost_vm.link import Link
from roost_vm.link.messages.terminals import MAX_VIEWERS, ListTerminals, TerminalInfo, TerminalList

MAX_SHARES_PER_USER = 64
MAX_VISITORS = MAX_VIEWERS - 4
"""On all the links to one terminal. The other places are kept for its owner."""
NO_LONGER_GOOD = "This share link has expired or was revoked, or its terminal has ended. Ask for a new one."


class Shares:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._visits: dict[asyncio.Event, Share] = {}

    async def create(
        self, machine: Machine, terminal: TerminalInfo, wish: NewShare, device_id: str
    ) -> tuple[Share, str]:
        """Return the share and its token, of which only a hash is kept."""
        token = secrets.token_urlsafe(24)
        share = Share(
            id=new_id(),
            token_hash=token_digest(token),
            user_id=machine.user_id,
            machine_id=machine.id,
            device_id=device_id,
            incarnation=terminal.incarnation,
            terminal=terminal.name,
            writable=wish.writable,
            expires_at=time.time() + wish.expires_in_seconds,
        )

        def add(session: Session) -> None:
            session.execute(delete(Share).where(Share.expires_at <= time.time()))
            if (session.scalar(select(func.count()).where(Share.user_id == share.user_id)) or 0) >= MAX_SHARES_PER_USER:
                raise LimitError(f"The limit of {MAX_SHARES_PER_USER} share links is reached. Revoke one.")
            session.add(share)

        await self._db.run(add)
        return share, token

    async def of_user(self, user_id: str) -> list[Share]:
        query = select(Share).where(Share.user_id == user_id, Share.expires_at > time.time()).order_by(Share.expires_at)
        return await self._db.run(lambda session: list(session.scalars(query)))

    async def find(self, token: str) -> Share:
        good = (Share.token_hash == token_digest(token), Share.expires_at > time.time(), ~User.suspended)
        share = await self._db.run(lambda session: session.scalar(select(Share).join(User).where(*good)))
        if share is None:
            raise UnauthorizedError(NO_LONGER_GOOD)
        return share

    async def revoke(self, user_id: str, share_id: str) -> None:
        def remove(session: Session) -> None:
            share = session.get(Share, share_id)
            if share is None or share.user_id != user_id:
                raise NotFoundError("There is no such share link.")
            session.delete(share)

        await self._db.run(remove)
        for revoked, share in self._visits.items():
            if share.id == share_id:
                revoked.set()

    async def follow(self, machine: Machine, link: Link) -> None:
        """Drop the links to terminals that no longer run, and keep the names of the rest current."""
        ids = await self._db.run(
            lambda session: list(session.scalars(select(Share.id).filter_by(machine_id=machine.id)))
        )
        if not ids:
            return
        listed = await link.call(ListTerminals(), TerminalList, MAX_LIST_BYTES)  # No link in `ids` is newer than this.
        names = {each.incarnation: each.name for each in listed.terminals if each.exit_status is None}

        def update(session: Session) -> None:
            for share in session.scalars(select(Share).where(Share.id.in_(ids))):
                if share.incarnation in names:
                    share.terminal = names[share.incarnation]
                else:
                    session.delete(share)

        await self._db.run(update)

    @contextlib.contextmanager
    def visit(self, share: Share) -> Iterator[asyncio.Event]:
        """Yield an event that is set when the link expires or is revoked."""
        terminal = (share.machine_id, share.incarnation)
        if sum((each.machine_id, each.incarnation) == terminal for each in self._visits.values()) >= MAX_VISITORS:
            raise LimitError(f"This terminal has its limit of {MAX_VISITORS} viewers by share link.")
        over = asyncio.Event()
        self._visits[over] = share
        expiry = asyncio.get_running_loop().call_later(share.expires_at - time.time(), over.set)
        try:
            yield over
        finally:
            expiry.cancel()
            del self._visits[over]


def shares_made_by(session: Session, device_id: str) -> list[Grant]:
    rows = session.scalars(select(Share).where(Share.device_id == device_id, Share.expires_at > time.time()))
    return [Grant(row.id, f"A share link to the terminal {row.terminal}", partial(session.delete, row)) for row in rows]
