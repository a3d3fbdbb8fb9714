"""Finding and setting cgroups, on folders that stand in for each kind of host."""

import os

from roost_vm.drivers.sandbox.cgroups import SERVER_LEAF, Cgroups


def own(tmp_path, cgroup, mounts):
    (tmp_path / "cgroup").write_text(cgroup)
    lines = [f"1 1 0:1 / {tmp_path}/{name} rw shared:1 - {kind} none rw,{options}\n" for name, kind, options in mounts]
    (tmp_path / "mountinfo").write_text("".join(lines))
    return Cgroups.own(tmp_path)


def test_on_a_hybrid_host_each_controller_and_the_unified_tree_are_used(tmp_path):
    for name in ("cpu/a", "memory/b", "blkio", "unified"):
        (tmp_path / name).mkdir(parents=True)
    mounts = [("cpu", "cgroup", "cpu,cpuacct"), ("memory", "cgroup", "memory"), ("blkio", "cgroup", "blkio")]
    found = own(tmp_path, "3:cpu,cpuacct:/a\n2:memory:/b\n1:blkio:/\n0::/\n", [*mounts, ("unified", "cgroup2", "")])
    assert found.folders == (f"{tmp_path}/cpu/a", f"{tmp_path}/memory/b", f"{tmp_path}/unified")


def test_a_server_that_moved_to_its_leaf_still_uses_the_cgroup_above(tmp_path):
    (tmp_path / "v2/roost.service" / SERVER_LEAF).mkdir(parents=True)
    found = own(tmp_path, f"0::/roost.service/{SERVER_LEAF}\n", [("v2", "cgroup2", "nsdelegate")])
    assert found.folders == (f"{tmp_path}/v2/roost.service",)


def unified(folder, members):
    files = {"controllers": "cpu io memory pids", "subtree_control": "", "type": "domain", "procs": members}
    for name, text in files.items():
        (folder / f"cgroup.{name}").write_text(text)
    return Cgroups((str(folder),))


def test_a_cgroup_shared_with_other_programs_is_left_as_it_is(tmp_path):
    unified(tmp_path, f"{os.getpid()}\n{os.getppid()}\n").enable_controllers()
    assert not (tmp_path / SERVER_LEAF).exists()
    assert (tmp_path / "cgroup.subtree_control").read_text() == ""


def test_an_emptied_cgroup_hands_its_controllers_down(tmp_path):
    unified(tmp_path, "").enable_controllers()
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+cpu +memory +pids"


def test_limits_are_written_where_the_host_has_them(tmp_path):
    for name in ("memory.max", "cpu.max"):
        (tmp_path / name).touch()
    cgroups = Cgroups((str(tmp_path),))
    cgroups.create(vcpus=2, memory_mib=512)
    assert [(tmp_path / name).read_text() for name in ("memory.max", "cpu.max")] == [str(512 << 20), "200000 100000"]
    assert cgroups.limits == ["cpu", "memory"]
