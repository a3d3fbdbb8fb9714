"""The routes for secrets and the git identity, of which running machines are told at once."""

import re

import msgspec

from roost_server.accounts.audit import AuditLog
from roost_server.egress.preferences import Chosen, EgressPreferences
from roost_server.egress.sealed import SERVER
from roost_server.egress.secrets import Secrets
from roost_server.egress.shapes import (
    GitIdentity,
    NewSecret,
    SecretInfo,
    VersionedGitIdentity,
)
from roost_server.http.routing import Access, Call, route
from roost_server.http.versions import require_version, version_of
from roost_server.proxy.provisioning import Provisioning
from roost_vm.errors import RoostError


class SecretRoutes:
    def __init__(
        self, secrets: Secrets, preferences: EgressPreferences, provisioning: Provisioning, audit: AuditLog
    ) -> None:
        self._secrets = secrets
        self._preferences = preferences
        self._provisioning = provisioning
        self._audit = audit

    @route("GET", "/api/v1/secrets")
    async def secrets(self, call: Call) -> list[SecretInfo]:
        """Your secrets and the shared ones, without their values."""
        return await self._secrets.listed(call.user.id)

    @route("PUT", "/api/v1/secrets/{name}")
    async def set_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret. A running machine gets its placeholder at once."""
        return await self._put(call, call.user.id, name, body)

    @route("DELETE", "/api/v1/secrets/{name}")
    async def remove_secret(self, call: Call, name: str) -> None:
        """Remove a secret of yours. Takes `version`."""
        await self._remove(call, call.user.id, name)

    @route("PUT", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def set_shared_secret(self, call: Call, name: str, body: NewSecret) -> SecretInfo:
        """Set a secret for every user."""
        return await self._put(call, SERVER, name, body)

    @route("DELETE", "/api/v1/admin/secrets/{name}", access=Access.ADMIN)
    async def remove_shared_secret(self, call: Call, name: str) -> None:
        """Remove a shared secret. Takes `version`."""
        await self._remove(call, SERVER, name)

    @route("GET", "/api/v1/git-identity")
    async def git_identity(self, call: Call) -> VersionedGitIdentity:
        """The name and email on the commits made in your machine."""
        return _versioned((await self._preferences.of(call.user.id)).git)

    @route("PUT", "/api/v1/git-identity")
    async def set_git_identity(self, call: Call, body: VersionedGitIdentity) -> VersionedGitIdentity:
        """Set the name and email for commits."""
        identity = GitIdentity(body.name.strip(), body.email.strip())
        if re.search(r"[\x00-\x1f\x7f<>]", identity.name):
            raise RoostError("A git name is one line, without < or >.")
        if identity.email and not re.fullmatch(r"[^\x00-\x20<>@]+@[^\x00-\x20<>@]+", identity.email):
            raise RoostError("The git email must look like ada@example.com.")

        def put(chosen: Chosen) -> Chosen:
            require_version(body.version, version_of(chosen.git), "The git identity")
            return msgspec.structs.replace(chosen, git=identity)

        await self._preferences.change(call.user.id, put)
        await self._provisioning.refresh(call.user.id)
        return _versioned(identity)

    async def _put(self, call: Call, owner: str, name: str, new: NewSecret) -> SecretInfo:
        secret = await self._secrets.put(owner, name, new)
        await self._changed(call, owner, "secret.set", f"{name} for {' '.join(secret.hosts)}")
        return secret

    async def _remove(self, call: Call, owner: str, name: str) -> None:
        await self._secrets.remove(owner, name, call.query("version"))
        await self._changed(call, owner, "secret.remove", name)

    async def _changed(self, call: Call, owner: str, action: str, detail: str) -> None:
        await self._audit.record_call(call, action, f"shared {detail}" if owner == SERVER else detail)
        user_id = None if owner == SERVER else owner
        await self._provisioning.refresh(user_id)
        for listener in self._secrets.listeners:
            await listener(user_id)


def _versioned(identity: GitIdentity) -> VersionedGitIdentity:
    return VersionedGitIdentity(identity.name, identity.email, version_of(identity))
