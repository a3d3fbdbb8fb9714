"""What `roost doctor` says about the VM drivers. Nothing here builds, downloads or starts anything."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from roost_server.machines.drivers.settings import VmSettings
from roost_server.machines.drivers.vms import make_images, make_release
from roost_server.settings import Settings
from roost_vm.drivers.firecracker import jail
from roost_vm.drivers.firecracker.release import VERSION, Release
from roost_vm.drivers.kvm import require_kvm
from roost_vm.drivers.qemu.vmm import Qemu
from roost_vm.errors import RoostError
from roost_vm.image.root import require_builder

SIDE_CHANNELS = {
    "devices/system/cpu/smt/active": "Hyper-threads let guests on one core observe each other: boot with `nosmt`.",
    "kernel/mm/ksm/run": "Page merging lets guests observe each other: run `echo 0 | sudo tee /sys/kernel/mm/ksm/run`.",
}
"""Files under /sys that hold 1 when the host should change something, if its users do not trust each other."""


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    text: str


async def vm_findings(settings: Settings, driver: str) -> list[Finding]:
    """`driver` is `qemu` or `firecracker`."""
    images = make_images(settings)
    findings = []
    try:
        require_builder()
        findings.append(Finding("ok", f"VM images can be built, and are kept in {images.cache.folder}."))
    except RoostError as error:
        findings.append(Finding("error", str(error)))
    try:
        if driver == "qemu":
            findings.append(Finding("ok", f"{await Qemu(images.architecture).prepare()} is installed."))
            findings.append(Finding("warning", "Emulation is slow, and QEMU does not count it as a security boundary."))
        else:
            require_kvm()
            findings.append(Finding("ok", "KVM is usable."))
            findings.append(await _program(make_release(settings, images), settings.section(VmSettings).jailer))
            findings += confinement(settings.section(VmSettings).jailer, settings.state_dir)
            findings += host_advice()
            findings += speed_advice(os.uname())
    except RoostError as error:
        findings.append(Finding("error", str(error)))
    return findings


async def _program(release: Release, wants_jailer: bool) -> Finding:
    if release.installed() is None:
        return Finding("ok", f"Firecracker {VERSION} will be downloaded at the first start.")
    programs = await release.programs()
    if wants_jailer and os.geteuid() == 0:
        programs.require_jailer()
    return Finding("ok", f"Firecracker {programs.version} is at {programs.firecracker}.")


def confinement(wants_jailer: bool, state_dir: Path) -> Iterator[Finding]:
    if os.geteuid() != 0 or not wants_jailer:
        fix = "Unset ROOST_JAILER" if os.geteuid() == 0 else "Run roost as root"
        yield Finding(
            "warning",
            "Firecracker runs as the server's user, confined only by its seccomp filter, with capped logs. "
            f"{fix} to give each VM a jail, a uid and cgroup limits.",
        )
        return
    yield Finding("ok", "Each Firecracker runs under the jailer, with its own root and uid, seccomp, and capped logs.")
    if version := jail.cgroup_version():
        yield Finding("ok", f"Each VM's memory, CPU and threads are limited by cgroup v{version}.")
    else:
        yield Finding("warning", "VMs get no cgroup limits: make /sys/fs/cgroup writable, with cpu, memory and pids.")
    existing = next(folder for folder in (state_dir, *state_dir.parents) if folder.exists())
    if os.statvfs(existing).f_flag & (os.ST_NODEV | os.ST_NOEXEC):
        yield Finding("error", f"A jail cannot work under {state_dir}: mount it without nodev and noexec.")


def host_advice(sys: Path = Path("/sys"), swaps: Path = Path("/proc/swaps")) -> Iterator[Finding]:
    for name, advice in SIDE_CHANNELS.items():
        if _value(sys / name) == "1":
            yield Finding("warning", advice)
    if swaps.exists() and len(swaps.read_text().splitlines()) > 1:
        yield Finding("warning", "Swap can leave guests' memory on the disk: encrypt it, or run `sudo swapoff -a`.")


def speed_advice(
    host: os.uname_result, sys: Path = Path("/sys"), mounts: Path = Path("/proc/mounts")
) -> Iterator[Finding]:
    """What Firecracker's guides name as slowing every boot and wake."""
    if not (sys / "fs/cgroup/cgroup.controllers").exists():
        fix = "boot with `systemd.unified_cgroup_hierarchy=1`"
        yield Finding("warning", f"Machines wake slowly on a host with cgroup v1: {fix}.")
        return
    if host.machine != "x86_64" or int(host.release.partition(".")[0]) < 6 or "favordynmods" in _value(mounts):
        return
    if _value(sys / "module/kvm/parameters/nx_huge_pages") != "never":
        fix = "run `sudo mount -o remount,favordynmods /sys/fs/cgroup` at each boot"
        # On any other processor, that option would turn off a protection.
        if _value(sys / "devices/system/cpu/vulnerabilities/itlb_multihit") == "Not affected":
            fix += ", or boot with `kvm.nx_huge_pages=never`"
        yield Finding("warning", f"This kernel can be slow to make a VM, which delays each wake: {fix}.")


def _value(file: Path) -> str:
    return file.read_text().strip() if file.exists() else ""
