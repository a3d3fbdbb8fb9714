"""Users and devices: making them, proving them, and locking them out."""

import asyncio
import contextlib
import re
import time
import zoneinfo
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import NamedTuple

import jwt
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from roost_server.accounts.codes import code_digest, new_code
from roost_server.accounts.grants import FindGrants, Grant, hand_over
from roost_server.accounts.tables import Device, PairingCode, User
from roost_server.http.routing import LOCKED_OUT
from roost_server.store.cipher import Cipher
from roost_server.store.database import Database
from roost_vm.errors import ConflictError, ForbiddenError, LimitError, NotFoundError, RoostError, UnauthorizedError

CODE_SECONDS = 15 * 60
INVITATION_SECONDS = 7 * 24 * 3600
MAX_DEVICES = 1000
MAX_CODES = 20
MAX_DEVICE_NAME_CHARS = 80
LAST_SEEN_STEP_SECONDS = 300
TOKEN_AUDIENCE = "roost-device-1"
BAD_TOKEN = "The token is wrong or was revoked. Pair again, or get one with `roost token NAME`."
USER_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,31}")


class Login(NamedTuple):
    user: User
    device: Device
    token: str


class Accounts:
    def __init__(self, db: Database, cipher: Cipher) -> None:
        self._db = db
        self._token_key = cipher.derive("device tokens")
        self._watchers: dict[str, list[Callable[[], None]]] = {}

    async def add_user(self, name: str, *, admin: bool = False) -> User:
        user = User(name=name.strip().lower(), admin=admin)
        if not USER_NAME.fullmatch(user.name):
            raise RoostError(f"{name!r} cannot be a user's name: use up to 32 letters (a-z), digits, '.', '_' or '-'.")

        def add(session: Session) -> None:
            if session.scalar(select(User).where(User.name == user.name)):
                raise ConflictError(f"There is already a user named {user.name}.")
            session.add(user)

        await self._db.run(add)
        return user

    async def users(self) -> list[User]:
        return await self._db.run(lambda session: list(session.scalars(select(User).order_by(User.name))))

    async def count_users(self) -> int:
        return await self._db.run(lambda session: session.scalar(select(func.count(User.id))) or 0)

    async def user(self, user_id: str) -> User:
        return await self._db.run(lambda session: _user(session, user_id))

    async def user_named(self, name: str) -> User:
        user = await self._db.run(lambda session: session.scalar(select(User).where(User.name == name.strip().lower())))
        if user is None:
            raise NotFoundError(f"There is no user named {name!r}. `roost user list` shows who there is.")
        return user

    async def update_user(
        self, user_id: str, *, admin: bool | None = None, suspended: bool | None = None, time_zone: str | None = None
    ) -> User:
        """To suspend a user, call `Flows.suspend_user`: this only locks them out."""
        if time_zone is not None:
            try:
                zoneinfo.ZoneInfo(time_zone)
            except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
                raise RoostError(f"{time_zone!r} is not a time zone. Use a name such as Europe/Lisbon.") from None

        def update(session: Session) -> User:
            user = _user(session, user_id)
            for field, value in (("admin", admin), ("suspended", suspended), ("time_zone", time_zone)):
                if value is not None:
                    setattr(user, field, value)
            if suspended or admin is False:
                # Whoever made an invitation knows its code, and could pair as the user whom it is for.
                made = PairingCode.device_id.in_(select(Device.id).where(Device.user_id == user_id))
                session.execute(delete(PairingCode).where(made, PairingCode.user_id != user_id))
            return user

        user = await self._db.run(update)
        if suspended:
            self._lock_out(user_id)
        return user

    async def delete_user(self, user_id: str) -> None:
        """Delete their rows. `Flows.remove_user` removes all the rest first."""
        await self._db.run(lambda session: session.execute(delete(User).where(User.id == user_id)))
        await self._db.scrub()

    async def new_code(self, user_id: str, seconds: float = CODE_SECONDS, device_id: str | None = None) -> str:
        """A one-time pairing code. Past the limit, it replaces the one that would expire first."""
        code, now = new_code(), time.time()

        def add(session: Session) -> None:
            session.execute(delete(PairingCode).where(PairingCode.expires_at < now))
            own = select(PairingCode).where(PairingCode.user_id == user_id).order_by(PairingCode.expires_at.desc())
            for old in session.scalars(own.offset(MAX_CODES - 1)):
                session.delete(old)
            session.add(
                PairingCode(digest=code_digest(code), user_id=user_id, device_id=device_id, expires_at=now + seconds)
            )

        await self._db.run(add)
        return code

    async def pair(self, code: str, device_name: str) -> Login:
        def redeem(session: Session) -> Login:
            row = session.get(PairingCode, code_digest(code))
            if row is None or row.expires_at < time.time():
                raise UnauthorizedError(
                    "That pairing code is wrong, used or expired. Get a new one from a paired device or `roost pair`."
                )
            session.delete(row)
            return self._add_device(session, row.user_id, device_name)

        return await self._db.run(redeem)

    async def add_device(self, user_id: str, name: str) -> Login:
        return await self._db.run(lambda session: self._add_device(session, user_id, name))

    def _add_device(self, session: Session, user_id: str, name: str) -> Login:
        user = _active(_user(session, user_id))
        if (session.scalar(select(func.count()).where(Device.user_id == user_id)) or 0) >= MAX_DEVICES:
            raise LimitError(f"The limit of {MAX_DEVICES} devices is reached. Revoke one in the settings.")
        device = Device(user_id=user_id, name=_device_name(name) or "Device")
        session.add(device)
        claims = {"sub": user_id, "jti": device.id, "aud": TOKEN_AUDIENCE}
        return Login(user, device, jwt.encode(claims, self._token_key, "HS256"))

    def _read_token(self, token: str) -> tuple[str, str]:
        """The ids of its user and its device."""
        try:
            claims = jwt.decode(token, self._token_key, ["HS256"], audience=TOKEN_AUDIENCE)
        except (jwt.InvalidTokenError, UnicodeError):
            raise UnauthorizedError(BAD_TOKEN) from None
        return claims["sub"], claims["jti"]

    async def authenticate(self, token: str) -> Login:
        _, device_id = self._read_token(token)

        def look_up(session: Session) -> Login:
            row = session.execute(select(User, Device).join(Device).where(Device.id == device_id)).first()
            if row is None:
                raise UnauthorizedError(BAD_TOKEN)
            user, device = row
            if time.time() - device.last_seen_at > LAST_SEEN_STEP_SECONDS:
                device.last_seen_at = time.time()
            return Login(_active(user), device, token)

        return await self._db.run(look_up)

    async def is_active(self, device_id: str) -> bool:
        """Whether the device is not revoked and its user not suspended."""
        query = select(Device.id).join(User).where(Device.id == device_id, ~User.suspended)
        return await self._db.run(lambda session: session.scalar(query)) is not None

    async def devices(self, user_id: str) -> list[Device]:
        query = select(Device).where(Device.user_id == user_id).order_by(Device.created_at)
        return await self._db.run(lambda session: list(session.scalars(query)))

    async def rename_device(self, user_id: str, device_id: str, name: str) -> Device:
        if not _device_name(name):
            raise RoostError("A device's name cannot be empty.")

        def rename(session: Session) -> Device:
            device = _device(session, user_id, device_id)
            device.name = _device_name(name)
            return device

        return await self._db.run(rename)

    async def grants(self, user_id: str, device_id: str, finders: Iterable[FindGrants]) -> list[Grant]:
        return await self._db.run(lambda session: _grants(session, _device(session, user_id, device_id), finders))

    async def revoke(self, user_id: str, device_id: str, finders: Iterable[FindGrants] = ()) -> list[Grant]:
        """Delete the device, and end and return the grants of it that `finders` find."""

        def remove(session: Session) -> list[Grant]:
            device = _device(session, user_id, device_id)
            grants = _grants(session, device, finders)
            for grant in grants:
                grant.end()
            session.flush()
            session.delete(device)
            return grants

        ended = await self._db.run(remove)
        for each in (device_id, *(grant.id for grant in ended)):
            self._lock_out(each)
        return ended

    async def replace_device(self, token: str, by: Device) -> None:
        """Revoke the device whose token this is, if any. Its grants stay, and pass to `by` if their user is one."""
        with contextlib.suppress(UnauthorizedError, NotFoundError):
            user_id, device_id = self._read_token(token)
            if user_id == by.user_id:
                await self._db.run(lambda session: hand_over(session, device_id, by.id))
            await self.revoke(user_id, device_id)

    @contextlib.contextmanager
    def watch(self, end: Callable[[], None], *ids: str) -> Iterator[None]:
        """Call `end` if, meanwhile, a user with one of these ids is suspended, or a device or grant revoked."""
        for each in ids:
            self._watchers.setdefault(each, []).append(end)
        try:
            yield
        finally:
            for each in ids:
                self._watchers[each].remove(end)
                if not self._watchers[each]:
                    del self._watchers[each]

    @contextlib.asynccontextmanager
    async def until_locked_out(self, error: RoostError, *ids: str) -> AsyncIterator[None]:
        """Break the block off with `error` when `watch` would call."""
        try:
            async with asyncio.timeout(None) as lockout:
                with self.watch(lambda: None if lockout.expired() else lockout.reschedule(0), *ids):
                    yield
        except TimeoutError:
            if not lockout.expired():
                raise
            raise error from None

    @contextlib.asynccontextmanager
    async def while_allowed(self, user_id: str, device_id: str) -> AsyncIterator[None]:
        """Refuse to enter the block, or break it off, once the device is revoked or its user suspended."""
        async with self.until_locked_out(UnauthorizedError(LOCKED_OUT), user_id, device_id):
            if not await self.is_active(device_id):
                raise UnauthorizedError(LOCKED_OUT)
            yield

    def _lock_out(self, watched_id: str) -> None:
        for end in list(self._watchers.get(watched_id, ())):
            end()


def _user(session: Session, user_id: str) -> User:
    user = session.get(User, user_id)
    if user is None:
        raise NotFoundError("There is no such user.")
    return user


def _device(session: Session, user_id: str, device_id: str) -> Device:
    device = session.get(Device, device_id)
    if device is None or device.user_id != user_id:
        raise NotFoundError("There is no such device.")
    return device


def _grants(session: Session, device: Device, finders: Iterable[FindGrants]) -> list[Grant]:
    return [grant for find in finders for grant in find(session, device.id)]


def _device_name(given: str) -> str:
    return "".join(filter(str.isprintable, given)).strip()[:MAX_DEVICE_NAME_CHARS]


def _active(user: User) -> User:
    if user.suspended:
        raise ForbiddenError("This account is suspended. Ask the server's admin.")
    return user
