"""Getting Debian's packages with mmdebstrap, through the mirror and proxy that the host's own apt uses."""

import contextlib
import os
import re
import tempfile
import urllib.request
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image.architecture import Architecture
from roost_vm.image.programs import output_of, require, run, which

SUITE = "trixie"
EARLIER_SUITE = "bookworm"
"""Keys as old as Ubuntu 22.04's verify it, and its keyring has the keys of `SUITE`."""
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
    def parse(
        cls, config_dump: str, index_targets: str, mirror: str | None, suite: str = SUITE, keyring: Path = KEYRING
    ) -> "Apt":
        """`index_targets` has a line "LABEL URI" for each of the host's sources."""
        uris: dict[str, str] = {}
        for line in index_targets.splitlines():
            label, _, uri = line.rpartition(" ")
            uris.setdefault(label, uri)
        sources = []
        if main := mirror or uris.get("Debian"):
            sources += [f"{main} {suite}", f"{main} {suite}-updates"]
            if security := uris.get("Debian-Security"):
                sources.append(f"{security} {suite}-security")
        inherited = [line for line in config_dump.splitlines() if INHERITED.match(line)]
        if authorities := os.environ.get("SSL_CERT_FILE"):
            inherited.insert(0, f'Acquire::https::CaInfo "{authorities}";')
        return cls(tuple(f"deb [signed-by={keyring}] {each} main" for each in sources), (*OWN_SETTINGS, *inherited))

    @classmethod
    async def of_host(cls, mirror: str | None, suite: str, keyring: Path) -> "Apt":
        targets = await output_of("apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)")
        return cls.parse(await output_of("apt-config", "dump"), targets, mirror, suite, keyring)


@dataclass(frozen=True)
class Debian:
    architecture: Architecture
    mirror: str | None = None
    suite: str = SUITE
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
        if self.suite == EARLIER_SUITE or f"/{self.suite})".encode() in self.keyring.read_bytes():
            yield self.keyring
            return
        report("getting Debian's current keys")
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="roost-keys-") as name:
            folder = Path(name)
            folder.chmod(0o755)  # apt reads keys as another user.
            await replace(self, suite=EARLIER_SUITE).extract(folder / "tree", ["debian-archive-keyring"], report)
            keyring = (folder / "tree" / KEYRING.relative_to("/")).rename(folder / KEYRING.name)
            keyring.chmod(0o644)
            yield keyring

    async def _mmdebstrap(
        self,
        target: Path,
        packages: Sequence[str],
        options: Sequence[str],
        report: Callable[[str], None],
        wrapper: Sequence[str | Path],
    ) -> None:
        apt = await Apt.of_host(self.mirror, self.suite, self.keyring)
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
            self.suite,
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
        # Newer versions refuse root this mode, for fear of the packages' scripts.
        options = ["--variant=extract", "--mode=chrootless", "--skip=check/chrootless"]
        await self.mmdebstrap(target, packages, options, report)
