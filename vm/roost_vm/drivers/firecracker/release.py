"""Finding Firecracker and its jailer, or downloading the pinned official release."""

import asyncio
import hashlib
import logging
import re
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from roost_vm.errors import RoostError
from roost_vm.image.architecture import Architecture
from roost_vm.image.cache import Cache
from roost_vm.image.programs import output_of, which

log = logging.getLogger(__name__)

VERSION = "v1.17.0"
OLDEST_VERSION = (1, 17, 0)
"""In 1.16.0 vsock can be dead after a restore, and in 1.16.1 after a pause."""
RELEASES_URL = "https://github.com/firecracker-microvm/firecracker/releases/download"
DIGESTS = {
    "x86_64": "06094a1108ae9e82aa4c23a775aa92758f53f1175d422270d9d6162cb9ade558",
    "aarch64": "e351ebe4f7a16b5873bbd51005d2e6767103cff4d5ebc829df2d3f95a93e2256",
}
MAX_ARCHIVE_BYTES = 256 * 1024 * 1024
TIMEOUT = aiohttp.ClientTimeout(total=900, sock_connect=30, sock_read=60)
OTHERWISE = "Try again, or put `firecracker` and `jailer` on PATH, or set ROOST_FIRECRACKER to the program's path."


@dataclass(frozen=True)
class Programs:
    firecracker: Path
    jailer: Path | None
    version: str

    @property
    def discards(self) -> bool:
        """Whether a drive can pass on what the guest frees. That came shortly before the release of 1.17."""
        return self.version != "1.17.0-dev"

    def require_jailer(self) -> Path:
        if self.jailer is None:
            raise RoostError(
                f"As root, Firecracker runs under its jailer, and there is none beside {self.firecracker} or on PATH: "
                "install the `jailer` of the same release, or run roost as an ordinary user."
            )
        return self.jailer


@dataclass(frozen=True)
class Release:
    cache: Cache
    architecture: Architecture
    configured: Path | None = None
    url: str = RELEASES_URL
    digests: Mapping[str, str] = field(default_factory=DIGESTS.copy)

    def installed(self) -> Path | None:
        """The configured program, else the one on PATH, else one downloaded earlier."""
        if self.configured:
            if not shutil.which(self.configured.absolute()):
                raise RoostError(f"ROOST_FIRECRACKER is {self.configured}, which is not a program that can be run.")
            return self.configured.resolve()
        if on_path := which("firecracker"):
            return Path(on_path).resolve()
        return self._entry / "firecracker" if self._entry.exists() else None

    async def programs(self) -> Programs:
        firecracker = self.installed()
        if firecracker is None or firecracker.parent == self._entry:
            await self.cache.fill(self._entry, self._download)
            firecracker = self._entry / "firecracker"
        found = re.search(r"Firecracker v((\d+)\.(\d+)\.(\d+)\S*)", await output_of(firecracker, "--version"))
        if not found or tuple(map(int, found.groups()[1:])) < OLDEST_VERSION:
            what = f"Firecracker {found[1]}, which is too old" if found else "not Firecracker"
            raise RoostError(f"{firecracker} is {what}. Install {VERSION}, or remove it so that roost downloads that.")
        beside = firecracker.with_name(firecracker.name.replace("firecracker", "jailer"))
        jailer = str(beside) if beside != firecracker and beside.exists() else which("jailer")
        return Programs(firecracker, Path(jailer) if jailer else None, found[1])

    @property
    def _entry(self) -> Path:
        return self.cache.entry("firecracker", (VERSION, self.architecture.machine))

    async def _download(self, folder: Path) -> None:
        suffix = f"{VERSION}-{self.architecture.machine}"
        url, archive = f"{self.url.rstrip('/')}/{VERSION}/firecracker-{suffix}.tgz", folder / "archive"
        log.info("Downloading Firecracker %s", VERSION)
        try:
            async with aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True, raise_for_status=True) as session:
                actual = await _fetch(session, url, archive)
        except (aiohttp.ClientError, TimeoutError) as error:
            reason = f"status {error.status}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise RoostError(f"Cannot download {url} ({reason or 'timed out'}). {OTHERWISE}") from None
        if actual != (expected := self.digests[self.architecture.machine]):
            raise RoostError(f"{url} has the SHA-256 {actual} instead of {expected}, so it was discarded. {OTHERWISE}")
        try:
            await asyncio.to_thread(_unpack, archive, suffix, folder)
        except (tarfile.TarError, EOFError) as error:
            raise RoostError(f"Cannot unpack {url} ({error}). {OTHERWISE}") from None
        archive.unlink()


async def _fetch(session: aiohttp.ClientSession, url: str, target: Path) -> str:
    digest = hashlib.sha256()
    async with session.get(url, auto_decompress=False, headers={"Accept-Encoding": "identity"}) as response:
        with target.open("wb") as file:
            async for chunk in response.content.iter_any():
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    raise RoostError(f"{url} is over the limit of {MAX_ARCHIVE_BYTES} bytes. {OTHERWISE}")
    return digest.hexdigest()


def _unpack(archive: Path, suffix: str, folder: Path) -> None:
    """Only the two programs are taken, and no path from the archive is used."""
    with tarfile.open(archive) as members:
        files = {Path(member.name).name: member for member in members if member.isfile()}
        for program in ("firecracker", "jailer"):
            member = files.get(f"{program}-{suffix}")
            if member is None or (content := members.extractfile(member)) is None:
                raise tarfile.TarError(f"it has no {program}")
            (folder / program).write_bytes(content.read())
            (folder / program).chmod(0o755)
