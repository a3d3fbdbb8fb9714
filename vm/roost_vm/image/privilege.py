"""How the packages of a new root get installed as root, whoever runs the build."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path

from roost_vm.errors import RoostError
from roost_vm.image.programs import require, which

ID_RANGES = (Path("/etc/subuid"), Path("/etc/subgid"))
# Under fakeroot, device files would be plain files, and its library has to be found inside the new root too.
ENTER = """
for device in null zero random urandom; do touch "$1/dev/$device"; mount --bind "/dev/$device" "$1/dev/$device"; done
library=$(awk '/libfakeroot/ { print $NF; exit }' /proc/self/maps)
install -D "$library" "$1${LD_LIBRARY_PATH%%:*}/$LD_PRELOAD"
"""
LEAVE = """
umount "$1/dev/null" "$1/dev/zero" "$1/dev/random" "$1/dev/urandom"
rm "$1${LD_LIBRARY_PATH%%:*}/$LD_PRELOAD"
"""


@dataclass(frozen=True)
class Privilege:
    wrapper: tuple[str, ...]
    """Goes before mmdebstrap."""
    options: tuple[str, ...]
    """Go after all of mmdebstrap's other options."""


AS_ROOT = Privilege((), ("--mode=root",))
WITH_ID_RANGES = Privilege((), ("--mode=unshare",))
WITH_ONE_ID = Privilege(
    ("unshare", "--map-root-user", "--mount", "env", "FAKEROOTDONTTRYCHOWN=1", "fakeroot"),
    (
        "--mode=root",
        "--skip=chroot/mount/dev",
        f"--setup-hook=set -e{ENTER}",
        """--setup-hook=echo 'APT::Sandbox::User "root";' >> "$1/etc/apt/apt.conf.d/99roost-build\"""",
        f"--customize-hook=set -e{LEAVE}",
    ),
)
"""For a user with no subordinate ids: a user namespace allows the chroot, and fakeroot keeps track of owners."""


def available_privilege() -> Privilege:
    if os.geteuid() == 0:
        return AS_ROOT
    names = _own_names()
    if which("newuidmap") and all(_has_range(table, names) for table in ID_RANGES):
        return WITH_ID_RANGES
    unshare, _ = require("unshare", "fakeroot")
    if subprocess.run([unshare, "--map-root-user", "--mount", "true"], capture_output=True).returncode == 0:
        return WITH_ONE_ID
    raise RoostError(
        "Building a VM image needs root or user namespaces, and this user may not make one: install `uidmap` and run "
        "`sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 $USER`, or run roost as root."
    )


def _own_names() -> set[str]:
    try:
        return {pwd.getpwuid(os.geteuid()).pw_name}
    except KeyError:
        return set()


def _has_range(table: Path, names: set[str]) -> bool:
    return table.exists() and any(line.partition(":")[0] in names for line in table.read_text().splitlines())
