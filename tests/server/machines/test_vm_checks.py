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
