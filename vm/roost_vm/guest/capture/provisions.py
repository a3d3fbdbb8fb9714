"""Applies what the host provides: authorities to trust, the per-boot token, and placeholders for secrets."""

import asyncio
import logging
import os
import shlex
import zlib
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.guest.capture import git
from roost_vm.guest.guest import Guest
from roost_vm.link import Stream
from roost_vm.link.messages.egress import Provision, Provisions

log = logging.getLogger(__name__)

SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
TRUST_SECONDS = 60
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO")

# Appending is enough for now, and the copy lasts through `update-ca-certificates`, which is too slow for a boot.
_TRUST = f"""
grep -qxF "$2" {SYSTEM_BUNDLE} && exit
[ -w {SYSTEM_BUNDLE} ] || become="sudo -n"
exec $become sh -c '
    install -D -m 644 "$0" /usr/local/share/ca-certificates/roost.crt
    cat "$0" >> {SYSTEM_BUNDLE}' "$1"
"""

# gh reads its token only from the environment, which cannot be changed in a shell that already runs.
_GH = """#!/bin/sh
. {placeholders}
IFS=:
for folder in $PATH; do
    if [ -x "$folder/gh" ] && ! [ "$folder/gh" -ef "$0" ]; then exec "$folder/gh" "$@"; fi
done
echo "gh is not installed in this machine." >&2
exit 127
"""


class Provisioner:
    def __init__(self, guest: Guest) -> None:
        self._space = guest.space
        self._folder = guest.runtime_dir
        self._trusted: str | None = None
        self._variables: dict[str, str] = {}
        self._applying = asyncio.Lock()

    async def serve(self, _: Provision, stream: Stream) -> None:
        async with self._applying:
            if provisions := await stream.receive(Provisions):
                await self._apply(provisions)
                await stream.send(None)

    async def _apply(self, provisions: Provisions) -> None:
        environment = self._space.environment
        if provisions.certificates != self._trusted:
            await self._trust(provisions.certificates)
        self._write("token", provisions.token or "", mode=0o600)
        environment["GIT_CONFIG_SYSTEM"] = str(self._write("gitconfig", git.configuration(provisions)))
        self._write_placeholders(provisions.placeholders)
        for name in self._variables:
            environment.pop(name, None)
        self._variables = provisions.placeholders | (
            {"ANTHROPIC_API_KEY": provisions.token} if provisions.token else {}
        )
        environment |= self._variables

    def _write_placeholders(self, placeholders: dict[str, str]) -> None:
        exports = (f'[ -n "${name}" ] || export {name}={shlex.quote(value)}\n' for name, value in placeholders.items())
        script = self._write("placeholders.sh", "".join(exports))
        # Written before any token is set, or a shell would remember where the real gh is.
        if os.path.lexists(self._space.root / "usr/bin/gh") or any(name.startswith("GH_") for name in placeholders):
            self._write("bin/gh", _GH.format(placeholders=shlex.quote(str(script))), mode=0o755)

    async def _trust(self, certificates: str) -> None:
        mark = f"# roost {zlib.crc32(certificates.encode()):08x}"
        own = str(self._write("ca.pem", f"{mark}\n{certificates}"))
        bundle = SYSTEM_BUNDLE
        if await self._succeeds(["/bin/sh", "-c", _TRUST, "trust", own, mark]):
            self._trusted = certificates
        else:
            log.warning("Cannot add roost's authority to %s, so only inspected hosts will be trusted.", SYSTEM_BUNDLE)
            bundle = own
        self._space.environment |= dict.fromkeys(_BUNDLE_VARIABLES, bundle) | {"NODE_EXTRA_CA_CERTS": own}

    async def _succeeds(self, argv: list[str]) -> bool:
        try:
            async with asyncio.timeout(TRUST_SECONDS):
                return await self._space.spawn(argv, cwd="/").wait() == 0
        except (RoostError, TimeoutError):
            return False

    def _write(self, name: str, text: str, mode: int = 0o644) -> Path:
        path = self._folder / name
        draft = path.with_name(f".{path.name}.new")
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
            os.fchmod(file.fileno(), mode)
        return draft.replace(path)
