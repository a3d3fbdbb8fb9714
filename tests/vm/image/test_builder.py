"""Whole images, built from Debian's packages."""

import ast
import importlib.metadata
import os
import re
import subprocess
import sys

import pytest

from roost_server.settings import cache_dir
from roost_vm.errors import RoostError
from roost_vm.image import code, system
from roost_vm.image.architecture import AARCH64, architecture_named
from roost_vm.image.builder import Images
from roost_vm.image.disks import sha256_of
from roost_vm.image.profile import Profiles
from roost_vm.image.programs import require, which
from roost_vm.link.messages.terminals import CreateTerminal, TerminalInfo
from tests.support.common.server import run_cli
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import PATIENCE_SECONDS, VM, shared_images, subject_on

NOT_IN_A_VM = {"websockets"}  # for dial-out


def in_vm(test):
    for mark in VM:
        test = mark(test)
    return test


class Recorded:
    def __init__(self):
        self.parts = []

    def update(self, part, detail):
        pass

    def finished(self, part):
        self.parts.append(part)


def read_from(disk, path):
    return subprocess.run([*require("debugfs"), "-R", f"cat {path}", disk], capture_output=True).stdout


def test_the_guest_has_every_module_that_its_code_imports():
    files, providers = code.guest_code(), importlib.metadata.packages_distributions()
    installed = {each.partition("==")[0] for each in system.installed_versions(system.DISTRIBUTIONS)}
    imported = set()
    for node in (node for name in files if name.endswith(".py") for node in ast.walk(ast.parse(files[name].content))):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module)

    def is_there(module):
        top, path = module.partition(".")[0], module.replace(".", "/")
        if top.startswith("roost_"):
            return f"{path}.py" in files or f"{path}/__init__.py" in files
        from_wheel = any(re.sub(r"[_.]", "-", name).lower() in installed for name in providers.get(top, ()))
        return from_wheel or top in sys.stdlib_module_names or top in NOT_IN_A_VM

    assert {module for module in imported if not is_there(module)} == set()


def test_an_architecture_goes_by_either_name():
    assert architecture_named("arm64") == architecture_named("aarch64") != architecture_named("amd64")
    with pytest.raises(RoostError, match="only for x86_64 and aarch64"):
        architecture_named("vax")


@in_vm
async def test_a_change_to_the_code_rebuilds_only_its_disk_under_a_new_name(monkeypatch):
    before, progress = await shared_images().get(), Recorded()
    marker = os.urandom(8).hex().encode()
    changed = {**code.guest_code(), "roost_vm/new.py": code.File(b"# " + marker)}
    monkeypatch.setattr(code, "guest_code", lambda: changed)
    after = await Images(cache_dir(), progress=progress).get()
    assert progress.parts == ["code"]
    assert [role for role, file in after.boot_files.items() if file != before.boot_files[role]] == ["code"]
    assert after.code.name == f"code-{sha256_of(after.code)[:16]}"
    assert marker in read_from(after.code, "/lib/roost_vm/new.py")


@in_vm
async def test_the_command_prints_the_images_files(tmp_path):
    image, environment = await shared_images().get(), os.environ | {"ROOST_STATE_DIR": str(tmp_path)}
    built = await run_cli("image", "build", env=environment)
    assert (built.returncode, built.stdout.split()[-2:]) == (0, ["root", str(image.root)])
    unknown = await run_cli("image", "build", "--profile", "nonesuch", env=environment)
    assert (unknown.returncode, unknown.stderr.count("\n")) == (1, 1)


@in_vm
@pytest.mark.slow
async def test_a_profile_adds_packages_a_script_skills_and_systemd(tmp_path):
    files = {
        "profile.toml": 'packages = ["hello"]\r\nsystemd = true\r\n',
        "setup.sh": "hello > /etc/greeting\r\n",
        "skills/greet/SKILL.md": "Say hello.",
    }
    code.write_folder({name: code.File(text.encode()) for name, text in files.items()}, tmp_path / "profiles/work")
    images = Images(cache_dir(), profiles=Profiles(tmp_path / "profiles"))
    async with subject_on("qemu", tmp_path, images, profile="work", vcpus=1, memory_mib=512) as machine:
        await machine.awake()
        assert await machine.sh("cat /etc/greeting /mnt/skills/greet/SKILL.md") == "Hello, world!\nSay hello."

        async def has_started():
            return (await machine.run("systemctl is-system-running")).stdout.strip() in (b"running", b"degraded")

        await eventually(has_started, PATIENCE_SECONDS)
        assert await machine.sh("systemctl --failed --plain --no-legend") == ""
        assert await machine.sh("sudo systemd-run -qP --wait id -un; pgrep -fc 'guest.ini[t]' || true") == "root\n0"
        await machine.shut_down()


@in_vm
@pytest.mark.slow
async def test_a_package_that_does_not_exist_is_named(tmp_path):
    code.write_folder({"work/profile.toml": code.File(b'packages = ["nonesuch"]')}, tmp_path)
    await shared_images().get()
    with pytest.raises(RoostError, match="nonesuch"):
        await Images(cache_dir(), profiles=Profiles(tmp_path)).get("work")


@in_vm
@pytest.mark.slow
async def test_an_image_for_arm64_boots_sleeps_and_wakes(tmp_path):
    if not which("arch-test") or subprocess.run(["arch-test", "arm64"], capture_output=True).returncode:
        pytest.skip("arm64 programs do not run here: run `sudo update-binfmts --enable qemu-aarch64`")
    images = Images(cache_dir(), architecture=AARCH64, conda_channel=None)  # Not every mirror has Arm's packages.
    async with subject_on("qemu", tmp_path, images, vcpus=1, memory_mib=512) as machine:
        await machine.awake()
        assert await machine.sh("uname -m; sudo dpkg --print-architecture") == "aarch64\narm64"
        await machine.link.call(CreateTerminal("main"), TerminalInfo)
        await machine.type("main", "kept=$((6 * 7)); echo set$?\r")
        await machine.shows("main", "set0")
        await machine.sleep()
        await machine.awake()
        await machine.type("main", "echo is$kept\r")
        await machine.shows("main", "is42")
        await machine.shut_down()
