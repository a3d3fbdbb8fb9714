"""What `roost doctor` says about the VM drivers."""

import os

import pytest

from roost_server.machines.drivers import vm_checks
from roost_server.sections import load_settings


def texts(findings, level):
    return " ".join(finding.text for finding in findings if finding.level == level)


async def test_missing_programs_are_errors_with_their_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    errors = texts(await vm_checks.vm_findings(load_settings({"ROOST_STATE_DIR": str(tmp_path)}), "qemu"), "error")
    assert "apt-get install mmdebstrap" in errors
    assert "apt-get install qemu-system" in errors


@pytest.mark.parametrize(("uid", "jailer", "fix"), [(1000, True, "Run roost as root"), (0, False, "ROOST_JAILER")])
def test_running_without_the_jailer_is_a_warning(tmp_path, monkeypatch, uid, jailer, fix):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    assert fix in texts(vm_checks.confinement(jailer, tmp_path / "state"), "warning")


def test_as_root_it_says_what_applies(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(vm_checks.jail, "cgroup_version", lambda: None)
    findings = list(vm_checks.confinement(True, tmp_path / "state"))
    assert "under the jailer" in texts(findings, "ok")
    assert "no cgroup limits" in texts(findings, "warning")


def test_the_host_is_told_of_hyper_threads_and_swap(tmp_path):
    for name, value in zip(vm_checks.SIDE_CHANNELS, "10", strict=True):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{value}\n")
    (tmp_path / "swaps").write_text("Filename Type\n/swap file\n")
    smt, swap = vm_checks.host_advice(tmp_path, tmp_path / "swaps")
    assert "nosmt" in smt.text
    assert "swapoff" in swap.text


@pytest.mark.parametrize(
    ("release", "files", "advice"),
    [
        ("6.8.0", {"fs/cgroup/cgroup.controllers": None}, ["unified_cgroup_hierarchy"]),
        ("6.8.0", {}, ["favordynmods"]),
        ("6.8.0", {"devices/system/cpu/vulnerabilities/itlb_multihit": "Not affected"}, ["favordynmods", "nx_huge"]),
        ("6.8.0", {"module/kvm/parameters/nx_huge_pages": "never"}, []),
        ("6.8.0", {"mounts": "cgroup2 /sys/fs/cgroup cgroup2 rw,favordynmods 0 0"}, []),
        ("5.15.0", {}, []),
    ],
)
def test_the_host_is_told_what_slows_a_wake_and_never_to_drop_a_protection_it_needs(tmp_path, release, files, advice):
    for name, text in ({"fs/cgroup/cgroup.controllers": "cpu"} | files).items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
    host = os.uname_result(("Linux", "host", release, "", "x86_64"))
    said = texts(vm_checks.speed_advice(host, tmp_path, tmp_path / "mounts"), "warning")
    assert [word for word in ("unified_cgroup_hierarchy", "favordynmods", "nx_huge") if word in said] == advice
