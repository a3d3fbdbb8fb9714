"""The jailer's limits."""

from pathlib import Path

import pytest

from roost_vm.drivers.firecracker import jail
from roost_vm.drivers.firecracker.jail import cgroup_version
from roost_vm.drivers.microvm.folder import MachineFolder
from roost_vm.drivers.microvm.vmm import Shape


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"cgroup.controllers": "cpu io memory pids", "cgroup.subtree_control": ""}, 2),
        ({"cgroup.controllers": "cpu memory pids", "cgroup.subtree_control": "", "cgroup.type": "domain"}, None),
        ({"cpu": "", "memory": "", "pids": ""}, 1),
        ({"cpu": ""}, None),
    ],
)
def test_limits_are_set_only_where_the_jailer_can_set_them(tmp_path, files, version):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert cgroup_version(tmp_path) == version


def test_a_fleets_vm_stays_in_the_cgroup_that_nomad_limits_and_ends(tmp_path, monkeypatch):
    def command():
        return jail.jailed(Path("jailer"), Path("firecracker"), MachineFolder(tmp_path), Shape(1, 512), 3, [])

    monkeypatch.setattr(jail, "cgroup_version", lambda: 2)
    assert "--parent-cgroup" in command()
    monkeypatch.setenv("NOMAD_META_roost_machine", "m")
    assert not [word for word in command() if word.startswith("--") and "cgroup" in word]
