"""Whether this host can run KVM guests."""

import os
import re
from pathlib import Path

from roost_vm.errors import RoostError

DEVICE = Path("/dev/kvm")
CPU_INFO = Path("/proc/cpuinfo")


def kvm_is_usable(cpu_info: Path = CPU_INFO, device: Path = DEVICE) -> bool:
    """False where there is no hardware virtualization. Where there is, and it is denied, raise the fix.

    An x86 processor without the flag decides it: some hosts offer a /dev/kvm there that cannot run an ordinary kernel.
    """
    flags = re.search(r"^flags\s*:(.*)", cpu_info.read_text(), re.MULTILINE)
    if flags and not {"vmx", "svm"} & set(flags[1].split()):
        return False
    if not device.exists():
        return False
    if not os.access(device, os.R_OK | os.W_OK):
        raise RoostError(
            f"This computer has KVM, but {device} is denied to this user: run `sudo usermod -aG kvm $USER` and log in "
            f"again, or choose `--driver sandbox`. A systemd unit gets the group only after a reboot or "
            f"`sudo systemctl restart user@{os.geteuid()}`, which ends this user's other units and desktop too."
        )
    return True


def require_kvm(cpu_info: Path = CPU_INFO, device: Path = DEVICE) -> None:
    if not kvm_is_usable(cpu_info, device):
        raise RoostError(
            f"The firecracker driver needs KVM, which this computer lacks: turn on virtualization in its firmware (or "
            f"nested virtualization, in a VM), load the kvm module, and pass {device} into any container; or choose "
            "`--driver qemu` or `--driver sandbox`."
        )
