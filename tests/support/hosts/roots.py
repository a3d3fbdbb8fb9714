"""A freshly bootstrapped Debian root, and running commands in a root as a container would."""

import fcntl
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from roost_server.settings import cache_dir

FRESH_SECONDS = 24 * 3600
# The kernel refuses user namespaces in a chroot, unless its root is mounted on /. Only plain devices go in.
ENTER = """
cd "$1"; mount --bind . .; cd "$1"; shift
mount -t proc proc proc
mount -t tmpfs -o mode=755 dev dev
for device in null zero full random urandom tty; do touch dev/$device; mount --bind /dev/$device dev/$device; done
mkdir dev/pts; mkdir -m 1777 dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx; ln -s /proc/self/fd dev/fd; ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
cat /etc/resolv.conf > etc/resolv.conf; cat /etc/hosts > etc/hosts
mount --move . /
exec chroot . "$@"
"""


def inside(root):
    """The start of a command that runs in `root`, as PID 1 of its own namespace, on the host's network."""
    return ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER, "enter", str(root)]


def need(*programs):
    if os.geteuid() != 0:
        pytest.skip("a Debian root is made and entered as root")
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{', '.join(missing)} is not installed")


@pytest.fixture(scope="session")
def debian_archive():
    """A minimal Debian 13 as a tar file. It trusts the authorities that this host adds, as a company's base would."""
    need("mmdebstrap")
    archive = cache_dir() / "test-programs" / "debian.tar"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with open(archive.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists() or time.time() - archive.stat().st_mtime > FRESH_SECONDS:
            draft = archive.with_name("draft.tar")
            options = ["--quiet", "--variant=apt", "--mode=root", "--dpkgopt=force-unsafe-io"]
            subprocess.run(["mmdebstrap", *options, "trixie", draft], check=True, stdin=subprocess.DEVNULL)
            if (added := Path("/usr/local/share/ca-certificates")).exists():
                subprocess.run(["tar", "-rhf", draft, "-C", "/", f".{added}"], check=True)
            draft.rename(archive)
    return archive
