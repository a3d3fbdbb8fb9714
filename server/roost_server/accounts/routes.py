"""The routes for pairing, a user's own account and devices, and an admin's users."""

import time
from typing import Protocol, Self

import msgspec

from roost_server.accounts.accounts import CODE_SECONDS, INVITATION_SECONDS, Accounts, Login
from roost_server.accounts.audit import AuditLog
from roost_server.accounts.codes import pairing_link
from roost_server.accounts.grants import Grant
from roost_server.accounts.tables import Device
from roost_server.http import routing
from roost_server.http.feed import Feed
from roost_server.http.routing import Access, Call, route
from roost_server.http.throttle import Throttle
from roost_vm.errors import ConflictError


class UserView(msgspec.Struct):
    id: str
    name: str
    admin: bool
    suspended: bool
    time_zone: str | None
    created_at: float

    @classmethod
    def of(cls, user: routing.User) -> Self:
        return msgspec.convert(user, cls, from_attributes=True)


class DeviceView(msgspec.Struct):
    id: str
    name: str
    created_at: float
    last_seen_at: float
    current: bool

    @classmethod
    def of(cls, device: Device, current: routing.Device) -> Self:
        return cls(device.id, device.name, device.created_at, device.last_seen_at, device.id == current.id)


class Pairing(msgspec.Struct):
    code: str
    device_name: str = ""
    replaces: str = ""
    """The token that this device held until now, which is revoked."""


class DeviceChange(msgspec.Struct, forbid_unknown_fields=True):
    name: str


class Paired(msgspec.Struct):
    token: str
    user: UserView
    device: DeviceView

    @classmethod
    def of(cls, login: Login) -> Self:
        return cls(login.token, UserView.of(login.user), DeviceView.of(login.device, login.device))


class PairingCode(msgspec.Struct):
    code: str
    url: str
    expires_at: float


class OwnChange(msgspec.Struct, forbid_unknown_fields=True):
    time_zone: str | None = None


class NewUser(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    admin: bool = False


class UserChange(msgspec.Struct, forbid_unknown_fields=True):
    admin: bool | None = None
    suspended: bool | None = None


class AuditView(msgspec.Struct):
    id: int
    at: float
    actor: str
    action: str
    detail: str
    address: str | None


class AccountFlows(Protocol):
    """What concerns other packages too, and so stands in `flows.py`."""

    async def suspend_user(self, user_id: str) -> None: ...

    async def remove_user(self, user_id: str) -> None: ...

    async def grants_of_device(self, user_id: str, device_id: str) -> list[Grant]: ...

    async def revoke_device(self, user_id: str, device_id: str, *, keep_grants: bool) -> list[Grant]: ...


class AccountRoutes:
    def __init__(self, accounts: Accounts, audit: AuditLog, feed: Feed, flows: AccountFlows) -> None:
        self._flows = flows
        self._feed = feed
        self._accounts = accounts
        self._audit = audit
        self._throttle = Throttle()

    @route("POST", "/api/v1/pair", access=Access.PUBLIC)
    async def pair(self, call: Call, body: Pairing) -> Paired:
        """Trade a one-time pairing code for a device token."""
        self._throttle.attempt(call.address)
        login = await self._accounts.pair(body.code, body.device_name)
        self._throttle.succeeded(call.address)
        await self._accounts.replace_device(body.replaces, login.device)
        self._feed.changed(login.user.id, "/api/v1/devices")
        await self._audit.record(login.user.name, "device.pair", login.device.name, call.address)
        return Paired.of(login)

    @route("GET", "/api/v1/me")
    async def me(self, call: Call) -> UserView:
        """The user whose token this is."""
        return UserView.of(call.user)

    @route("PATCH", "/api/v1/me")
    async def change_me(self, call: Call, body: OwnChange) -> UserView:
        """Change the user's time zone."""
        return UserView.of(await self._accounts.update_user(call.user.id, time_zone=body.time_zone))

    @route("GET", "/api/v1/devices")
    async def devices(self, call: Call) -> list[DeviceView]:
        """The user's devices."""
        return [DeviceView.of(device, call.device) for device in await self._accounts.devices(call.user.id)]

    @route("PATCH", "/api/v1/devices/{id}")
    async def rename(self, call: Call, id: str, body: DeviceChange) -> DeviceView:
        """Rename a device."""
        return DeviceView.of(await self._accounts.rename_device(call.user.id, id, body.name), call.device)

    @route("GET", "/api/v1/devices/{id}/grants")
    async def grants(self, call: Call, id: str) -> list[str]:
        """The SSH keys, share links and webhook token that a device made, each in a few words."""
        return [grant.description for grant in await self._flows.grants_of_device(call.user.id, id)]

    @route("DELETE", "/api/v1/devices/{id}")
    async def revoke(self, call: Call, id: str) -> None:
        """Revoke a device, closing its sockets.

        Its grants end with it, unless `?keep=true` or the device is signing itself out.
        """
        keep = call.query("keep") == "true" or id == call.device.id
        ended = await self._flows.revoke_device(call.user.id, id, keep_grants=keep)
        detail = "; ".join([id, *(grant.description for grant in ended)])
        await self._audit.record_call(call, "device.revoke", detail)

    @route("POST", "/api/v1/pairing-codes")
    async def new_code(self, call: Call) -> PairingCode:
        """A code with which the user's next device can pair."""
        code = await self._accounts.new_code(call.user.id, CODE_SECONDS, call.device.id)
        return PairingCode(code, pairing_link(call.base_url, code), time.time() + CODE_SECONDS)


class AdminRoutes:
    def __init__(self, accounts: Accounts, audit: AuditLog, flows: AccountFlows) -> None:
        self._flows = flows
        self._accounts = accounts
        self._audit = audit

    @route("GET", "/api/v1/admin/users", access=Access.ADMIN)
    async def users(self, call: Call) -> list[UserView]:
        """Every user."""
        return [UserView.of(user) for user in await self._accounts.users()]

    @route("POST", "/api/v1/admin/users", access=Access.ADMIN)
    async def add(self, call: Call, body: NewUser) -> UserView:
        """Add a user."""
        user = await self._accounts.add_user(body.name, admin=body.admin)
        await self._audit.record_call(call, "user.add", f"{user.name} admin={user.admin}")
        return UserView.of(user)

    @route("POST", "/api/v1/admin/users/{id}/invitations", access=Access.ADMIN)
    async def invite(self, call: Call, id: str) -> PairingCode:
        """A pairing code for that user, good for a week."""
        user = await self._accounts.user(id)
        code = await self._accounts.new_code(id, INVITATION_SECONDS, call.device.id)
        await self._audit.record_call(call, "user.invite", user.name)
        return PairingCode(code, pairing_link(call.base_url, code), time.time() + INVITATION_SECONDS)

    @route("PATCH", "/api/v1/admin/users/{id}", access=Access.ADMIN)
    async def change(self, call: Call, id: str, body: UserChange) -> UserView:
        """Suspend or restore a user, or change whether they are an admin."""
        _refuse_own(call, id)
        user = await self._accounts.update_user(id, admin=body.admin, suspended=body.suspended)
        if body.suspended:
            await self._flows.suspend_user(id)
        await self._audit.record_call(call, "user.change", f"{user.name} admin={user.admin} suspended={user.suspended}")
        return UserView.of(user)

    @route("DELETE", "/api/v1/admin/users/{id}", access=Access.ADMIN)
    async def remove(self, call: Call, id: str) -> None:
        """Remove a user with their machine, conversations, secrets and memory."""
        _refuse_own(call, id)
        user = await self._accounts.user(id)
        await self._flows.remove_user(id)
        await self._audit.record_call(call, "user.remove", user.name)

    @route("GET", "/api/v1/admin/audit", access=Access.ADMIN)
    async def audit_log(self, call: Call) -> list[AuditView]:
        """The audit log, newest first, a hundred entries at a time: `?before=ID` gives the next."""
        entries = await self._audit.entries(call.number("before"))
        return msgspec.convert(entries, list[AuditView], from_attributes=True)


def _refuse_own(call: Call, user_id: str) -> None:
    if user_id == call.user.id:
        raise ConflictError("You cannot suspend, demote or remove yourself. Ask another admin.")
