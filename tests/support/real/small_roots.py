"""Small file trees with real programs, made from this host's Debian packages. Each can be a container image's layer."""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

APP_ID = 999
"""The user `app`, who owns /data."""


def installed(program, package=None):
    return Path(shutil.which(program) or pytest.skip(f"{program} is not installed: apt install {package or program}"))


def copy_programs(tree, *programs):
    """Put each at its own path below `tree`, and the libraries that they need, their loader too, in `tree`/lib."""
    (tree / "lib").mkdir(parents=True)
    (tree / "lib64").symlink_to("lib")
    for program in programs:
        (tree / program.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(program, tree / program.relative_to("/"))
        for library in map(Path, re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True))):
            shutil.copy(library, tree / "lib" / library.name)
    return tree


def busybox_root(tree):
    """The least that a shell script needs."""
    for folder in ("bin", "etc", "root", "tmp"):
        (tree / folder).mkdir(parents=True)
    (tree / "tmp").chmod(0o1777)
    busybox = shutil.copy(installed("busybox", "busybox-static"), tree / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (tree / "bin" / name).symlink_to("busybox")
    (tree / "etc/passwd").write_text(f"root:x:0:0::/root:/bin/sh\napp:x:{APP_ID}:{APP_ID}::/tmp:/bin/sh\n")
    (tree / "etc/group").write_text(f"root:x:0:\napp:x:{APP_ID}:\n")
    return tree


def postgres_root(tree):
    """`postgres` and `psql` in /usr/bin, and in /data a cluster that lets `app` in from anywhere.

    The cluster is made here, since that takes minutes under emulation.
    """
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    programs = (found or pytest.skip("PostgreSQL is not installed: apt install postgresql"))[-1].parent
    copy_programs(tree, programs / "postgres", programs / "psql")
    (tree / programs.with_name("lib").relative_to("/")).mkdir()
    zones = Path("usr/share/postgresql", programs.parent.name, "timezonesets")
    shutil.copytree("/" / zones, tree / zones)
    (tree / "usr/bin").mkdir()
    for name in ("postgres", "psql"):
        (tree / "usr/bin" / name).symlink_to(os.path.relpath(programs / name, "/usr/bin"))
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="roost-postgres-") as folder:
        os.chmod(folder, 0o777)
        options = ["--username=app", "--auth=trust", "--no-locale", "--no-sync", "--wal-segsize=1"]
        run = {"cwd": folder, "env": {"TZ": "GMT"}, "stdout": subprocess.DEVNULL, **user}
        subprocess.run([programs / "initdb", *options, "data"], check=True, **run)
        shutil.copytree(Path(folder, "data"), tree / "data")
    (tree / "data/pg_hba.conf").write_text("host all app all trust\n")
    (tree / "data/postgresql.conf").write_text("unix_socket_directories = ''\nshared_buffers = 8MB\n")
    return tree


def archive_of(tree):
    """A tar in which everything but /data is root's."""

    def owned(member):
        member.uid = member.gid = APP_ID if member.name.partition("/")[0] == "data" else 0
        member.uname = member.gname = ""
        return member

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in sorted(tree.iterdir()):
            archive.add(path, path.name, filter=owned)
    return packed.getvalue()
