"""The secrets that are put into a user's requests: their own, and those an admin shares."""

import time

import msgspec

from roost_server.egress.injection import Secret, parse_secret
from roost_server.egress.shapes import NewSecret
from roost_server.egress.vault import SERVER, Vault
from roost_vm.errors import LimitError, NotFoundError

MAX_SECRETS = 64
_PREFIX = "secret/"


class Secrets:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def of(self, user_id: str) -> list[Secret]:
        """The user's own come first, and hide shared ones of the same name."""
        own = await self._owned_by(user_id)
        shared = await self._owned_by(SERVER)
        return [*own.values(), *(secret for name, secret in shared.items() if name not in own)]

    async def put(self, owner: str, name: str, new: NewSecret) -> Secret:
        secret = msgspec.structs.replace(parse_secret(name, new), shared=owner == SERVER, updated_at=time.time())
        if len((await self._owned_by(owner)).keys() - {name}) >= MAX_SECRETS:
            raise LimitError(f"The limit of {MAX_SECRETS} secrets is reached. Remove one first.")
        await self._vault.put(owner, _PREFIX + name, msgspec.json.encode(secret).decode())
        return secret

    async def remove(self, owner: str, name: str) -> None:
        if name not in await self._owned_by(owner):
            whose = "There is no shared secret" if owner == SERVER else "You have no secret of your own"
            raise NotFoundError(f"{whose} named {name[:64]!a}.")
        await self._vault.remove(owner, _PREFIX + name)

    async def _owned_by(self, owner: str) -> dict[str, Secret]:
        stored = sorted((await self._vault.of(owner)).items())
        secrets = [msgspec.json.decode(text, type=Secret) for name, text in stored if name.startswith(_PREFIX)]
        return {secret.name: secret for secret in secrets}
