"""Deciding whether KVM is usable, from stand-ins for /proc/cpuinfo and /dev/kvm."""

import os

import pytest

from roost_vm.drivers.kvm import kvm_is_usable, require_kvm
from roost_vm.errors import RoostError


def host(folder, cpu_info, device=True):
    (folder / "cpuinfo").write_text(f"processor\t: 0\n{cpu_info}\n")
    if device:
        (folder / "kvm").touch()
    return folder / "cpuinfo", folder / "kvm"


@pytest.mark.parametrize(
    ("cpu_info", "device", "usable"),
    [
        ("flags\t\t: fpu vmx sse", True, True),
        ("flags\t\t: fpu svm", True, True),
        ("flags\t\t: fpu svm_lock hypervisor", True, False),
        ("flags\t\t: fpu vmx", False, False),
        ("Features\t: fp asimd", True, True),
        ("Features\t: fp asimd", False, False),
    ],
)
def test_it_takes_the_device_and_on_x86_the_flag(tmp_path, cpu_info, device, usable):
    assert kvm_is_usable(*host(tmp_path, cpu_info, device)) == usable


def test_a_denied_device_is_an_error_with_the_fix_but_only_with_the_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root is denied nothing.
    assert not kvm_is_usable(*host(tmp_path, "flags\t: fpu"))
    with pytest.raises(RoostError, match=rf"usermod -aG kvm.*systemctl restart user@{os.geteuid()}"):
        kvm_is_usable(*host(tmp_path, "flags\t: vmx"))


def test_asking_for_firecracker_without_kvm_names_the_ways_out(tmp_path):
    with pytest.raises(RoostError, match=r"needs KVM.*--driver qemu"):
        require_kvm(*host(tmp_path, "flags\t: fpu"))
