"""The secrets that are put into a user's requests: their own, and those an admin shares."""

import time
from collections.abc import Awaitable, Callable

import msgspec

from roost_server.egress.injection import Secret, parse_secret
from roost_server.egress.sealed import SERVER, SealedValues, Seen
from roost_server.egress.shapes import NewSecret, SecretInfo
from roost_vm.errors import LimitError, NotFoundError

MAX_SECRETS = 64
_PREFIX = "secret/"


class Secrets:
    def __init__(self, sealed: SealedValues) -> None:
        self.listeners: list[Callable[[str | None], Awaitable[None]]] = []
        """Each is told of a user, or with None of all, whose running machines have just got new placeholders."""
        self._sealed = sealed

    async def of(self, user_id: str) -> list[Secret]:
        """The user's own come first, and hide shared ones of the same name."""
        own = await self._owned_by(user_id)
        shared = await self._owned_by(SERVER)
        return [*own.values(), *(secret for name, secret in shared.items() if name not in own)]

    async def listed(self, user_id: str) -> list[SecretInfo]:
        """Also the shared ones that the user's own hide."""
        listed: list[SecretInfo] = []
        for owner in (user_id, SERVER):
            versions = await self._sealed.versions(owner)
            names = {each.name for each in listed}
            for name, secret in (await self._owned_by(owner)).items():
                listed.append(_describe(secret, versions.get(_PREFIX + name, ""), overridden=name in names))
        return listed

    async def put(self, owner: str, name: str, new: NewSecret) -> SecretInfo:
        secret = msgspec.structs.replace(parse_secret(name, new), shared=owner == SERVER, updated_at=time.time())
        if len((await self._owned_by(owner)).keys() - {name}) >= MAX_SECRETS:
            raise LimitError(f"The limit of {MAX_SECRETS} secrets is reached. Remove one first.")
        text, seen = msgspec.json.encode(secret).decode(), Seen(new.version, f"The secret {name}")
        return _describe(secret, await self._sealed.put(owner, _PREFIX + name, text, seen))

    async def remove(self, owner: str, name: str, version: str | None) -> None:
        if name not in await self._owned_by(owner):
            whose = "There is no shared secret" if owner == SERVER else "You have no secret of your own"
            raise NotFoundError(f"{whose} named {name[:64]!a}.")
        await self._sealed.remove(owner, _PREFIX + name, Seen(version, f"The secret {name}"))

    async def _owned_by(self, owner: str) -> dict[str, Secret]:
        stored = sorted((await self._sealed.of(owner)).items())
        secrets = [msgspec.json.decode(text, type=Secret) for name, text in stored if name.startswith(_PREFIX)]
        return {secret.name: secret for secret in secrets}


def _describe(secret: Secret, version: str, *, overridden: bool = False) -> SecretInfo:
    """`SecretInfo` has no field for the value."""
    return msgspec.convert(msgspec.structs.asdict(secret) | {"version": version, "overridden": overridden}, SecretInfo)
