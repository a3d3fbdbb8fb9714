"""Has containers and build steps trust what their machine trusts, roost's authority included, and changes no image.

Docker starts both with runc. A script of that name, first on the daemon's PATH, adds variables and the files that they
name. Those lie in /dev, of which no layer keeps a trace.
"""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from roost_vm.guest.capture import system_store
from roost_vm.link.messages.egress import BUNDLE_VARIABLES

MOUNT_POINT = "/dev/roost"
BUNDLE = f"{MOUNT_POINT}/certs/{system_store.BUNDLE.name}"
SETTINGS = {
    "APT_CONFIG": ("apt.conf", f'Acquire::https::CaInfo "{BUNDLE}";\n'),
    "SYSTEM_WGETRC": ("wgetrc", f"ca_certificate = {BUNDLE}\n"),
}
"""For programs that have no variable for a bundle, but one for a file of settings."""

_RUNC = """#!/bin/sh
case " $* " in *" --bundle "* | *" --process "*) {amend} "$@" ;; esac
PATH=${{PATH#*:}} exec runc "$@"
"""


def install(folder: Path, python: Sequence[str]) -> None:
    """Fill `folder`, whose `bin` is to be first on the daemon's PATH."""
    shared = folder / "shared"
    (shared / "certs").mkdir(parents=True)
    variables = dict.fromkeys(BUNDLE_VARIABLES, BUNDLE)
    for variable, (name, text) in SETTINGS.items():
        (shared / name).write_text(text)
        variables[variable] = f"{MOUNT_POINT}/{name}"
    mounts = {MOUNT_POINT: str(shared), f"{MOUNT_POINT}/certs": str(system_store.FOLDER)}
    additions = {"variables": variables, "mounts": mounts, "usual": str(system_store.BUNDLE)}
    amend = [*python, "-S", str(Path(__file__).with_name("amend.py")), json.dumps(additions)]
    runc = folder / "bin/runc"
    runc.parent.mkdir()
    runc.write_text(_RUNC.format(amend=shlex.join(amend)))
    runc.chmod(0o755)
