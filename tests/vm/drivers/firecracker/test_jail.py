"""The jailer's limits."""

import pytest

from roost_vm.drivers.firecracker.jail import cgroup_version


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
