"""Makes the VM drivers, and the images that they share."""

from pathlib import Path

from roost_server.machines.drivers.settings import VmSettings
from roost_server.settings import Settings
from roost_server.store.pool import Pool
from roost_vm.drivers.firecracker.release import RELEASES_URL, Release
from roost_vm.drivers.firecracker.vmm import Firecracker
from roost_vm.drivers.microvm.driver import VmDriver
from roost_vm.drivers.microvm.spare import SpareDisk
from roost_vm.drivers.microvm.vmm import Vmm
from roost_vm.drivers.qemu.vmm import Qemu
from roost_vm.image import newer
from roost_vm.image.architecture import Architecture
from roost_vm.image.builder import Images, Progress
from roost_vm.image.profile import Profiles


def profiles(settings: Settings) -> Profiles:
    return Profiles(settings.state_dir / "profiles")


def make_images(
    settings: Settings, architecture: Architecture | None = None, progress: Progress | None = None
) -> Images:
    chosen = settings.section(VmSettings)
    return Images(
        settings.cache_dir,
        profiles=profiles(settings),
        architecture=architecture,
        mirror=chosen.debian_mirror,
        conda_channel=chosen.conda_mirror or newer.CHANNEL,
        progress=progress,
    )


def make_release(settings: Settings, images: Images) -> Release:
    chosen = settings.section(VmSettings)
    url = chosen.firecracker_releases_url or RELEASES_URL
    return Release(images.cache, images.architecture, chosen.firecracker, url)


def make_qemu(settings: Settings) -> VmDriver:
    images = make_images(settings)
    return _make_driver(settings, Qemu(images.architecture), images)


def make_firecracker(settings: Settings) -> VmDriver:
    images = make_images(settings)
    chosen, release = settings.section(VmSettings), make_release(settings, images)
    vmm = Firecracker(release, use_jailer=chosen.jailer, disk_mib_per_second=chosen.firecracker_disk_mib_per_second)
    return _make_driver(settings, vmm, images)


def _make_driver(settings: Settings, vmm: Vmm, images: Images) -> VmDriver:
    chosen = settings.section(VmSettings)
    return VmDriver(vmm, images, _boot_files(settings), use_templates=chosen.templates)


def spare_disk(settings: Settings) -> SpareDisk:
    """The one that the VM drivers hand out. It needs looking after even on a server that no longer uses them."""
    return SpareDisk(beside=_boot_files(settings))


def _boot_files(settings: Settings) -> Path:
    return Pool(settings.state_dir).home / "boot-files"
