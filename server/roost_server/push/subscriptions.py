"""Keeps each device's push subscription, and how its last push went."""

import hashlib
import time

import msgspec
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from roost_server.accounts.tables import Device, User
from roost_server.http import routing
from roost_server.push.shapes import Subscribe
from roost_server.push.tables import PushSubscription
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import LimitError

MAX_SUBSCRIPTIONS_PER_USER = 20


class Subscriptions:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._cipher = cipher

    async def put(self, device: routing.Device, subscription: Subscribe) -> None:
        digest = hashlib.sha256(subscription.endpoint.encode()).hexdigest()
        sealed = self._cipher.encrypt(msgspec.json.encode(subscription), f"push {device.id}")

        def put(session: Session) -> None:
            own = session.get(PushSubscription, device.id)
            if own and own.endpoint_digest == digest:
                own.sealed = sealed  # Pages subscribe at each start, which must not hide the last failure.
                return
            # A browser that is paired anew keeps its endpoint. It must not get each push twice, or another user's.
            replaced = (PushSubscription.device_id == device.id) | (PushSubscription.endpoint_digest == digest)
            session.execute(delete(PushSubscription).where(replaced))
            if len(_of_user(session, device.user_id)) >= MAX_SUBSCRIPTIONS_PER_USER:
                raise LimitError(
                    f"The limit of {MAX_SUBSCRIPTIONS_PER_USER} devices with notifications is reached. Revoke one."
                )
            session.add(PushSubscription(device_id=device.id, endpoint_digest=digest, sealed=sealed))

        await self._db.run(put)

    async def of_device(self, device_id: str) -> PushSubscription | None:
        return await self._db.run(lambda session: session.get(PushSubscription, device_id))

    async def of_user(self, user_id: str) -> list[PushSubscription]:
        """None at all for a user who is suspended."""
        return await self._db.run(lambda session: _of_user(session, user_id))

    def unseal(self, row: PushSubscription) -> Subscribe:
        return msgspec.json.decode(self._cipher.decrypt(row.sealed, f"push {row.device_id}"), type=Subscribe)

    async def record(self, row: PushSubscription, problem: str | None) -> None:
        change = update(PushSubscription).where(PushSubscription.endpoint_digest == row.endpoint_digest)
        change = change.values(problem=problem, last_delivered=row.last_delivered if problem else time.time())
        await self._db.run(lambda session: session.execute(change))

    async def drop(self, row: PushSubscription) -> None:
        """By endpoint, since the device may have subscribed anew meanwhile."""
        removal = delete(PushSubscription).where(PushSubscription.endpoint_digest == row.endpoint_digest)
        await self._db.run(lambda session: session.execute(removal))


def _of_user(session: Session, user_id: str) -> list[PushSubscription]:
    query = select(PushSubscription).join(Device).join(User).where(User.id == user_id, ~User.suspended)
    return list(session.scalars(query))
