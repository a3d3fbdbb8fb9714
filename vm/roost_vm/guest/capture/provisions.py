"""Applies what the host provides: the per-boot token, the git identity, and placeholders for secrets."""

import os
import shlex
from pathlib import Path

from roost_vm.guest.capture import claude_code, git
from roost_vm.guest.capture.runtime_files import write_file
from roost_vm.guest.guest import Guest
from roost_vm.link import Stream
from roost_vm.link.messages.egress import Provision, Provisions
from roost_vm.link.messages.providers import TOKEN_VARIABLE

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
    def __init__(self, guest: Guest, any_port: bool) -> None:
        self._any_port = any_port
        self._space = guest.space
        self._provisioned = guest.provisioned
        self._folder = guest.runtime_dir
        self._variables: dict[str, str] = {}

    async def serve(self, _: Provision, stream: Stream) -> None:
        if provisions := await stream.receive(Provisions):
            self._apply(provisions)
            self._provisioned.set()
            await stream.send(self._any_port)

    def _apply(self, provisions: Provisions) -> None:
        environment = self._space.environment
        self._write("ca.pem", provisions.certificates)
        self._write("token", provisions.token or "", mode=0o600)
        environment["GIT_CONFIG_SYSTEM"] = str(self._write("gitconfig", git.configuration(provisions, self._any_port)))
        self._write_placeholders(provisions.placeholders)
        names = (TOKEN_VARIABLE, "ANTHROPIC_API_KEY") if provisions.token_is_anthropics_key else (TOKEN_VARIABLE,)
        tokens = dict.fromkeys(names, provisions.token) if provisions.token else {}
        if "ANTHROPIC_API_KEY" in tokens.keys() - self._variables.keys():
            claude_code.approve_token(self._space)
        for name in self._variables:
            environment.pop(name, None)
        self._variables = provisions.placeholders | tokens
        environment |= self._variables

    def _write_placeholders(self, placeholders: dict[str, str]) -> None:
        exports = (f'[ -n "${name}" ] || export {name}={shlex.quote(value)}\n' for name, value in placeholders.items())
        script = self._write("placeholders.sh", "".join(exports))
        # Written before any token is set, or a shell would remember where the real gh is.
        has_gh = any(os.path.lexists(self._space.root / folder / "gh") for folder in ("usr/bin", "usr/local/bin"))
        if has_gh or any(name.startswith("GH_") for name in placeholders):
            self._write("bin/gh", _GH.format(placeholders=shlex.quote(str(script))), mode=0o755)

    def _write(self, name: str, text: str, mode: int = 0o644) -> Path:
        return write_file(self._folder / name, text, mode)
