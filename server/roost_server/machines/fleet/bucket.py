"""The gateway's dealings with the chunks in S3: lending access to them, and deleting those that no disk needs."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from roost_server.store.s3 import RefusedError, S3Store
from roost_server.store.settings import StoreSettings
from roost_vm.link.messages.fleet import ChunkAccess, Manifest

RETIRED_CHUNKS_PER_GIB = 1024
"""About one more disk's worth. A guest that rewrites everything before each sleep cannot fill the bucket."""


def still_retired(
    unused: Iterable[str], retired: Mapping[str, float], now: float, keep_seconds: float, most: int
) -> dict[str, float]:
    """Which of the `unused` chunks to keep, with the time since which each has been unused."""
    newest_first = sorted(((retired.get(digest, now), digest) for digest in unused), reverse=True)
    return {digest: since for since, digest in newest_first[:most] if now - since < keep_seconds}


class Bucket:
    def __init__(self, settings: StoreSettings, keep_seconds: float) -> None:
        self._settings = settings
        self._store = S3Store(settings)
        self._keep_seconds = keep_seconds

    async def check(self) -> None:
        try:
            await self.lend("none")
        except RefusedError as error:
            raise RefusedError(f"{error} A fleet needs STS, as MinIO has it, or AWS with s3_role_arn.") from None
        await asyncio.to_thread(self._store.check, _prefix("none"))

    async def lend(self, machine_id: str) -> ChunkAccess:
        settings, root = self._settings, self._store.root_of(_prefix(machine_id))
        given = await asyncio.to_thread(self._store.credentials, root, may_delete=False)
        keys = given.access_key, given.secret_key, given.session_token
        return ChunkAccess(settings.s3_endpoint, settings.s3_region, settings.s3_bucket or "", root, *keys)

    async def sweep(
        self, machine_id: str, current: Manifest, retired: Mapping[str, float], disk_gib: int
    ) -> dict[str, float]:
        """Delete old chunks and return the retired ones that stay. No run of the machine may be saving meanwhile."""
        objects = self._store.under(_prefix(machine_id))

        def sweep() -> dict[str, float]:
            unused = {entry.key for entry in objects.entries()} - current.digests
            kept = still_retired(unused, retired, time.time(), self._keep_seconds, disk_gib * RETIRED_CHUNKS_PER_GIB)
            for digest in unused - kept.keys():
                objects.delete(digest)
            return kept

        return await asyncio.to_thread(sweep)

    async def clear(self, machine_id: str) -> None:
        await asyncio.to_thread(self._store.under(_prefix(machine_id)).clear)


def _prefix(machine_id: str) -> str:
    return f"disks/{machine_id}"
