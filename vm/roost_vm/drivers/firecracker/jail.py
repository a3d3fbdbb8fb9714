"""Running Firecracker under its jailer: a root, a uid and a limited cgroup of its own."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.vmm import Shape
from roost_vm.image.programs import require

CGROUP_ROOT = Path("/sys/fs/cgroup")
PARENT_CGROUP = "roost-vm"
CONTROLLERS = ("cpu", "memory", "pids")
OVERHEAD_MIB = 128
"""Beyond the guest's memory: for the VMM itself, page tables, and a snapshot on its way to the disk."""
SPARE_THREADS = 16
PERIOD_MICROSECONDS = 100_000
IN_A_FLEET = "NOMAD_META_roost_machine"
"""Set for a runner. Nomad limits and ends a task by its cgroup, so there the VM must not leave it."""


def cgroup_version(root: Path = CGROUP_ROOT) -> int | None:
    """The version in which the jailer can set limits here. A container usually allows neither."""
    enabled = root / "cgroup.subtree_control"
    if enabled.exists():
        # Only the true root may enable controllers while it holds processes, and it alone has no type.
        usable = root / "cgroup.controllers" if not (root / "cgroup.type").exists() else enabled
        return 2 if os.access(root, os.W_OK) and set(CONTROLLERS) <= set(usable.read_text().split()) else None
    return 1 if all(os.access(root / controller, os.W_OK) for controller in CONTROLLERS) else None


def limits(shape: Shape, version: int) -> dict[str, object]:
    memory = (shape.memory_mib + shape.memory_mib // 64 + OVERHEAD_MIB) * 1024 * 1024
    quota = (shape.vcpus + 1) * PERIOD_MICROSECONDS  # one more, for the devices' thread
    if version == 1:
        chosen: dict[str, object] = {"memory.limit_in_bytes": memory, "cpu.cfs_quota_us": quota}
    else:
        chosen = {"memory.max": memory, "cpu.max": quota}
    return chosen | {"pids.max": shape.vcpus + SPARE_THREADS}


def jail_id(folder: MachineFolder) -> str:
    return f"vm-{folder.uid}"


def jailed(
    jailer: Path, firecracker: Path, folder: MachineFolder, shape: Shape, lock: int, own_files: Sequence[str]
) -> list[str]:
    """Hand `own_files` to the jail's uid, and return the start of the command. Shared files stay root's."""
    uid = folder.uid
    for name in own_files:
        os.chown(folder.workplace / name, uid, uid)
    # The jailer closes every descriptor but the standard three, so the lock goes in as standard input.
    argv = [*require("bash"), "-c", f'exec "$@" <&{lock}', "jail", str(jailer), "--id", jail_id(folder)]
    argv += ["--exec-file", str(firecracker), "--uid", str(uid), "--gid", str(uid)]
    argv += ["--chroot-base-dir", str(folder.run)]
    if IN_A_FLEET not in os.environ and (version := cgroup_version()):
        argv += ["--cgroup-version", str(version), "--parent-cgroup", PARENT_CGROUP]
        for name, value in limits(shape, version).items():
            argv += ["--cgroup", f"{name}={value}"]
    return [*argv, "--"]


def remove_cgroups(folder: MachineFolder) -> None:
    for root in (CGROUP_ROOT, *(CGROUP_ROOT / controller for controller in CONTROLLERS)):
        with contextlib.suppress(OSError):
            (root / PARENT_CGROUP / jail_id(folder)).rmdir()
