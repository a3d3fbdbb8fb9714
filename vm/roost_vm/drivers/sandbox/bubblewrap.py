"""Turns a layout into a running bubblewrap, and its failures into advice."""

import contextlib
import filecmp
import os
import platform
import shutil
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from roost_vm.drivers.process import Process
from roost_vm.drivers.sandbox import inside, outside, seccomp
from roost_vm.drivers.sandbox.layout import HOME, HOSTNAME, NEWER_LINKS, PYTHON, Layout
from roost_vm.errors import RoostError
from roost_vm.programs import EVENTS_VARIABLE

# Above what useradd, subordinate ranges and systemd's containers hand out, and below 2**31.
FIRST_UID, UID_COUNT = 0x7100_0000, 1 << 24
NOBODY_UID = 65534
RUNTIME_BYTES = 64 << 20
MEMORY_EVENTS = "/run/memory.events"
ENVIRONMENT = {
    "HOME": HOME,
    "USER": "user",
    "LOGNAME": "user",
    "LANG": "C.UTF-8",
    "PATH": f"{NEWER_LINKS}:/usr/local/bin:/usr/bin:/bin",
}
OWN_COPIES = Path("/usr/local/libexec/roost")
"""Where scripts/allow-sandboxes puts the copies of bubblewrap that its AppArmor profile covers."""
APPARMOR_FIX = (
    "AppArmor keeps bubblewrap from making sandboxes here: run `scripts/allow-sandboxes` in roost's checkout, which "
    "installs a profile for roost's own copy of it. For a container, run that on the host, and put "
    "APPARMOR_PROFILE=roost-bwrap in .env."
)
# inside.py uses these and gives them up. Mapping uid 0 into a new namespace takes CAP_SETFCAP.
CAPABILITIES = ("CAP_NET_ADMIN", "CAP_SETFCAP")
# A setting that turns user namespaces off, the value that does so, and the fix.
RESTRICTIONS = (
    ("kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"),
    ("user/max_user_namespaces", "0", "user.max_user_namespaces=15000"),
)


def _own_copy() -> str | None:
    return shutil.which(OWN_COPIES / f"bwrap-{os.geteuid()}")


def own_copy_is_old() -> bool:
    own, systems = _own_copy(), shutil.which("bwrap")
    return bool(own and systems and not filecmp.cmp(own, systems))


def find_program() -> str:
    program = _own_copy() or shutil.which("bwrap")
    if program is None:
        raise RoostError("The sandbox driver needs bubblewrap, which is missing: run `sudo apt install bubblewrap`.")
    return program


def host_uid(machine_id: str) -> int | None:
    """The host's uid for this machine when the server is root. Otherwise machines run as the server's user."""
    if os.geteuid() != 0:
        return None
    uid = FIRST_UID + zlib.crc32(machine_id.encode()) % UID_COUNT
    ranges = [[int(number) for number in line.split()] for line in Path("/proc/self/uid_map").read_text().splitlines()]
    # A container may have been given only the first 65,536.
    return uid if any(first <= uid < first + count for first, _, count in ranges) else NOBODY_UID


def explain_failure(output: str, sysctl: Path = Path("/proc/sys")) -> str:
    """Say why a trial sandbox that printed `output` did not start, and what to do."""
    for name, value, fix in RESTRICTIONS:
        with contextlib.suppress(OSError):
            if (sysctl / name).read_text().strip() == value:
                return (
                    "The sandbox driver needs user namespaces, which this host restricts: "
                    f"run `sudo sysctl -w {fix}`, and put that setting in /etc/sysctl.d/ to keep it."
                )
    with contextlib.suppress(OSError):
        restricted = (sysctl / "kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1"
        if restricted and not _own_copy():
            return APPARMOR_FIX
    if "namespace" in output or "mount" in output:
        return (
            f"The sandbox driver needs namespaces, which were refused ({output}): "
            "run roost's container with --privileged, or use `--driver qemu`."
        )
    return (
        f"A trial sandbox did not start ({output}): check that roost's code and its Python are readable by "
        "every user (`chmod -R o+rX`), or use `--driver qemu`."
    )


class Bubblewrap:
    def __init__(self, program: str, sized_tmpfs: bool) -> None:
        self._program = program
        self._sized_tmpfs = sized_tmpfs  # bubblewrap 0.7 and later

    def spawn(
        self,
        layout: Layout,
        module: Sequence[str],
        *,
        uid: int | None,
        scratch_bytes: int,
        lock: int,
        output: int,
        record: Path,
        cgroups: Sequence[Path] = (),
        max_file_bytes: int | None = None,
    ) -> Process:
        """Run `python -m MODULE...` as PID 1 of a new sandbox, which holds `lock` for as long as it lives."""
        with contextlib.ExitStack() as descriptors:
            passed = [lock]

            def pass_bytes(data: bytes) -> str:
                passed.append(descriptor := os.memfd_create("roost"))
                descriptors.callback(os.close, descriptor)
                os.pwrite(descriptor, data, 0)
                return str(descriptor)

            options = ["--unshare-all", "--unshare-user", "--as-pid-1", "--uid", "0", "--gid", "0"]
            options += ["--hostname", HOSTNAME, "--cap-drop", "ALL"]
            options += [word for name in CAPABILITIES for word in ("--cap-add", name)]
            options += ["--seccomp", pass_bytes(seccomp.program(platform.machine()))]
            options += ["--proc", "/proc", "--dev", "/dev", "--dir", "/mnt/skills", "--dir", HOME]
            for target, size in (("/tmp", scratch_bytes), ("/dev/shm", scratch_bytes // 2), ("/run", RUNTIME_BYTES)):
                options += [*(["--size", str(size)] if self._sized_tmpfs else []), "--tmpfs", target]
            for index, bind in enumerate(layout.binds):
                source = str(bind.source) if uid is None else outside.staged(index)
                options += ["--bind" if bind.writable else "--ro-bind", source, bind.target]
            for target, text in layout.links.items():
                options += ["--symlink", text, target]
            for target, text in layout.files.items():
                options += ["--file", pass_bytes(text.encode()), target]
            options += ["--dir", "/run/roost", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]

            argv = [self._program, "--args", pass_bytes("\0".join([*options, ""]).encode())]
            argv += [PYTHON, "-I", "-m", inside.__name__, str(lock), *module]
            if uid is not None:
                sources = [str(bind.source) for bind in layout.binds]
                argv = [sys.executable, "-I", "-S", outside.__file__, str(uid), *sources, "--", *argv]
            return Process.spawn(
                argv,
                record,
                output=output,
                env=ENVIRONMENT | {EVENTS_VARIABLE: MEMORY_EVENTS},
                pass_fds=passed,
                cgroups=cgroups,
                max_file_bytes=max_file_bytes,
            )
