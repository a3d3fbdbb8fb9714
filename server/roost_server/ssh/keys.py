"""Keeps the public keys with which users may log in."""

import time
from functools import partial

import asyncssh
from sqlalchemy import select
from sqlalchemy.orm import Session

from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import User
from roost_server.http.routing import Device
from roost_server.ssh.tables import SshKey
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, LimitError, NotFoundError

MAX_KEYS_PER_USER = 50
MAX_NAME_CHARS = 100


class SshKeys:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def add(self, device: Device, key: asyncssh.SSHKey, name: str) -> SshKey:
        name = name.strip() or key.get_comment(errors="replace") or key.get_algorithm()
        row = SshKey(
            user_id=device.user_id,
            device_id=device.id,
            name="".join(filter(str.isprintable, name))[:MAX_NAME_CHARS],
            algorithm=key.get_algorithm(),
            fingerprint=key.get_fingerprint(),
        )

        def add(session: Session) -> None:
            known = _of_user(session, row.user_id)
            if same := next((each for each in known if each.fingerprint == row.fingerprint), None):
                raise ConflictError(f"That key is registered already, as {same.name}.")
            if len(known) >= MAX_KEYS_PER_USER:
                raise LimitError(f"The limit of {MAX_KEYS_PER_USER} SSH keys is reached. Remove one first.")
            session.add(row)

        await self._db.run(add)
        return row

    async def of_user(self, user_id: str) -> list[SshKey]:
        return await self._db.run(lambda session: _of_user(session, user_id))

    async def remove(self, user_id: str, key_id: str) -> SshKey:
        def remove(session: Session) -> SshKey:
            row = session.get(SshKey, key_id)
            if row is None or row.user_id != user_id:
                raise NotFoundError("There is no such key. `roost ssh-key list` shows yours.")
            session.delete(row)
            return row

        return await self._db.run(remove)

    async def find(self, user_name: str, key: asyncssh.SSHKey) -> SshKey | None:
        """The key, if that user has it and is not suspended."""
        query = select(SshKey).join(User).where(User.name == user_name, SshKey.fingerprint == key.get_fingerprint())
        return await self._db.run(lambda session: session.scalar(query.where(~User.suspended)))

    async def note_use(self, key_id: str) -> bool:
        """False if the key has been removed, or its user suspended, since it was found."""

        def note(session: Session) -> bool:
            if row := session.scalar(select(SshKey).join(User).where(SshKey.id == key_id, ~User.suspended)):
                row.last_used_at = time.time()
            return row is not None

        return await self._db.run(note)


def keys_made_by(session: Session, device_id: str) -> list[Grant]:
    rows = session.scalars(select(SshKey).filter_by(device_id=device_id))
    return [Grant(row.id, f"The SSH key {row.name}", partial(session.delete, row)) for row in rows]


def _of_user(session: Session, user_id: str) -> list[SshKey]:
    return list(session.scalars(select(SshKey).where(SshKey.user_id == user_id).order_by(SshKey.created_at)))
