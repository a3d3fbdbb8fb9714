"""Getting Debian's packages with mmdebstrap, through the mirror and proxy that the host's own apt uses."""

import contextlib
import hashlib
import os
import re
import tarfile
import tempfile
import urllib.request
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image.architecture import Architecture
from roost_vm.image.programs import output_of, require, run, which

SUITE = "trixie"
KEY_DIGESTS = (
    "8dbd0029697f8c9b009eeb9a153c6536b62ca031fa0a5b4cec74e8d718fccef6",
    "be1a7981908ab9010352131fcbf101a9556f6a61db76a19a1c146d31ef2d72d8",
    "abced156a22aa8683b228299ac35c1ea51515eef900cec0e562f56716dfe3915",
)
"""Of the files in debian-archive-keyring that hold the suite's archive, security and release keys."""
# Nothing that this host has can verify the package, so mmdebstrap is stopped before it would unpack anything.
FETCH_KEYS = """
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
cd "$1/.." && apt-get -o Acquire::AllowInsecureRepositories=true update &&
    apt-get --allow-unauthenticated download debian-archive-keyring && dpkg-deb --fsys-tarfile ./*.deb > keys.tar
exit 1
"""
EXTRACT = ("--variant=extract", "--mode=chrootless", "--skip=check/chrootless")
"""Newer versions refuse root this mode, for fear of the packages' scripts."""
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
INHERITED = re.compile(r"Acquire::(https?::|Check-Valid-Until |Check-Date |Force(IPv4|IPv6) )", re.IGNORECASE)
"""The host's apt settings that say how to reach a mirror: proxies, CAs, time limits."""
OWN_SETTINGS = (
    'Acquire::Retries "3";',
    'Acquire::Languages "none";',
    'Dir::Etc::netrc "/etc/apt/auth.conf";',
    'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";',
)
STAGES = ("I: ", "Unpacking ", "Setting up ")


def require_mmdebstrap() -> None:
    if not (which("mmdebstrap") and KEYRING.exists()):
        raise RoostError(
            "Building a VM image needs mmdebstrap and Debian's keys: "
            "run `sudo apt-get install mmdebstrap debian-archive-keyring e2fsprogs fakeroot uidmap zstd`."
        )


def proxy_variables() -> dict[str, str]:
    """apt reads only the lower-case names, and asks most mirrors in plain HTTP, for which HTTPS_PROXY stands in."""
    proxies = urllib.request.getproxies()
    if "https" in proxies:
        proxies.setdefault("http", proxies["https"])
    return {f"{kind}_proxy": proxies[kind] for kind in ("http", "https", "no") if kind in proxies}


@dataclass(frozen=True)
class Apt:
    sources: tuple[str, ...]
    """Lines for sources.list. With none, mmdebstrap uses Debian's own servers."""
    settings: tuple[str, ...]

    @classmethod
    def parse(cls, config_dump: str, index_targets: str, mirror: str | None, keyring: Path = KEYRING) -> "Apt":
        """`index_targets` has a line "LABEL URI" for each of the host's sources."""
        uris: dict[str, str] = {}
        for line in index_targets.splitlines():
            label, _, uri = line.rpartition(" ")
            uris.setdefault(label, uri)
        sources = []
        if main := mirror or uris.get("Debian"):
            sources += [f"{main} {SUITE}", f"{main} {SUITE}-updates"]
            if security := uris.get("Debian-Security"):
                sources.append(f"{security} {SUITE}-security")
        inherited = [line for line in config_dump.splitlines() if INHERITED.match(line)]
        if authorities := os.environ.get("SSL_CERT_FILE"):
            inherited.insert(0, f'Acquire::https::CaInfo "{authorities}";')
        return cls(tuple(f"deb [signed-by={keyring}] {each} main" for each in sources), (*OWN_SETTINGS, *inherited))

    @classmethod
    async def of_host(cls, mirror: str | None, keyring: Path) -> "Apt":
        targets = await output_of("apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)")
        return cls.parse(await output_of("apt-config", "dump"), targets, mirror, keyring)


@dataclass(frozen=True)
class Debian:
    architecture: Architecture
    mirror: str | None = None
    keyring: Path = KEYRING

    async def mmdebstrap(
        self,
        target: Path,
        packages: Sequence[str],
        options: Sequence[str],
        report: Callable[[str], None],
        *,
        wrapper: Sequence[str | Path] = (),
    ) -> None:
        """Put `packages` in `target`. A `wrapper` runs mmdebstrap, and gets its result as a tar on standard output."""
        require_mmdebstrap()
        async with self._keys(report) as keyring:
            await replace(self, keyring=keyring)._mmdebstrap(target, packages, options, report, wrapper)

    @contextlib.asynccontextmanager
    async def _keys(self, report: Callable[[str], None]) -> AsyncIterator[Path]:
        """A keyring that can verify the suite. A key's name has its release in it, as in "(13/trixie)"."""
        if f"/{SUITE})".encode() in self.keyring.read_bytes():
            yield self.keyring
            return
        report("getting Debian's current keys")
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="roost-keys-") as name:
            archive, keyring = Path(name, "keys.tar"), Path(name, KEYRING.name)
            options = [*EXTRACT, f"--setup-hook={FETCH_KEYS}"]
            try:
                await self._mmdebstrap(Path(name, "tree"), ["debian-archive-keyring"], options, report, ())
            except RoostError:
                if not archive.exists():
                    raise
            keyring.write_bytes(_known_keys(archive))
            keyring.chmod(0o644)  # apt reads keys as another user.
            keyring.parent.chmod(0o755)
            yield keyring

    async def _mmdebstrap(
        self,
        target: Path,
        packages: Sequence[str],
        options: Sequence[str],
        report: Callable[[str], None],
        wrapper: Sequence[str | Path],
    ) -> None:
        apt = await Apt.of_host(self.mirror, self.keyring)
        # A proxy's password may be among the settings, so they stay off the command line.
        script = 'printf "%s\\n" "$ROOST_APT_SETTINGS" > "$1/etc/apt/apt.conf.d/99roost-build"'
        argv = [
            *wrapper,
            *require("mmdebstrap"),
            "--verbose",
            f"--architectures={self.architecture.debian}",
            f"--keyring={self.keyring}",
            f"--include={','.join(packages)}",
            f"--setup-hook={script}",
            *options,
            SUITE,
            "-" if wrapper else target,
            *apt.sources,
        ]
        environment = {"ROOST_APT_SETTINGS": "\n".join(apt.settings), "TMPDIR": "/var/tmp", **proxy_variables()}

        def on_line(line: str) -> None:
            if line.startswith(STAGES) and "hook" not in line:
                report(line.removeprefix("I: ").partition(" (")[0].rstrip(". "))

        await run(argv, doing="Installing Debian's packages", env=environment, on_line=on_line)

    async def extract(self, target: Path, packages: Sequence[str], report: Callable[[str], None]) -> None:
        """Unpack `packages` and what they depend on. This runs none of their code and needs no privilege."""
        await self.mmdebstrap(target, packages, EXTRACT, report)


def _known_keys(archive: Path) -> bytes:
    with contextlib.suppress(tarfile.TarError, KeyError), tarfile.open(archive) as members:
        files = [file.read() for each in members if each.isfile() and (file := members.extractfile(each))]
        by_digest = {hashlib.sha256(content).hexdigest(): content for content in files}
        return b"".join(by_digest[digest] for digest in KEY_DIGESTS)
    raise RoostError(
        f"This host's Debian keys are too old for {SUITE}, and those from the mirror are not the ones that roost "
        "knows. Try another mirror, or install a current debian-archive-keyring."
    )
