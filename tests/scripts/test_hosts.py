"""The scripts behind `make up`, on folders that look like other hosts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from roost_server.browser.engine.chromium import Chromium
from roost_server.browser.settings import BrowserSettings
from roost_vm.drivers.sandbox import bubblewrap, layout
from tests.support.clients.access import box_of

CHECKOUT = Path(__file__).parents[2]
APPARMOR = {"sys/module/apparmor/parameters/enabled": "Y", "sys/kernel/security/apparmor/profiles": ""}
RESTRICTION = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
RECORDER = '#!/bin/sh\necho "$*" >> "$0.calls"\n'


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def run(root, *command):
    environment = os.environ | {"PATH": f"{root}/bin:{os.environ['PATH']}"}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("cpu", "device", "found"),
    [("flags : vmx", False, True), ("flags : fpu", True, False), ("Features : fp", True, True), ("", False, False)],
    ids=["x86", "x86 without", "arm", "arm without"],
)
def test_kvm_is_found_on_either_architecture(tmp_path, cpu, device, found):
    lay_out(tmp_path, {"proc/cpuinfo": cpu} | ({"dev/kvm": ""} if device else {}))
    assert (run(tmp_path, CHECKOUT / "scripts/has-kvm", tmp_path).returncode == 0) is found


@pytest.mark.parametrize(
    ("files", "needed"),
    [({RESTRICTION: "1"}, True), ({"etc/apparmor.d/bwrap-userns-restrict": ""}, True), ({RESTRICTION: "0"}, False)],
)
def test_under_apparmor_roost_gets_a_bubblewrap_of_its_own_and_keeps_it_current(tmp_path, monkeypatch, files, needed):
    programs = {"bin/apparmor_parser": RECORDER, "bin/sudo": '#!/bin/sh\nexec "$@"', "usr/bin/bwrap": "first"}
    lay_out(tmp_path, APPARMOR | programs | {"etc/apparmor.d/other": ""} | files)
    monkeypatch.setattr(bubblewrap, "OWN_COPIES", tmp_path / bubblewrap.OWN_COPIES.relative_to("/"))
    monkeypatch.setenv("PATH", f"{tmp_path}/usr/bin:{os.environ['PATH']}")
    allow = (tmp_path, CHECKOUT / "scripts/allow-sandboxes", tmp_path)
    assert ["Installing" in run(*allow).stdout for _ in range(2)] == [needed, False]
    assert Path(bubblewrap.find_program()).is_relative_to(bubblewrap.OWN_COPIES) is needed
    assert (tmp_path / "bin/apparmor_parser.calls").exists() is needed
    (tmp_path / "usr/bin/bwrap").write_text("an update")
    assert bubblewrap.own_copy_is_old() is needed
    run(*allow)
    assert Path(bubblewrap.find_program()).read_text() == "an update"


@pytest.mark.parametrize(
    ("table", "added"),
    [
        (None, ["ada:100000:65536"]),
        ("bob:100000:65536\nada:165536:1000", ["ada:166536:65536"]),
        ("bob:100000:65536\n1234:165536:65536\n", []),
    ],
    ids=["no table", "too few, and no last line end", "by number"],
)
def test_a_user_gets_subordinate_ids_once_and_past_everyone_elses(tmp_path, table, added):
    identity = '#!/bin/sh\n[ "$1" = -un ] && echo ada || echo 1234'
    tables = {} if table is None else {"etc/subuid": table, "etc/subgid": table}
    lay_out(tmp_path, {"bin/id": identity, "bin/sudo": '#!/bin/sh\nexec "$@"', "etc/other": ""} | tables)
    for _ in range(2):
        assert run(tmp_path, CHECKOUT / "scripts/allow-containers", tmp_path).returncode == 0
    for name in ("subuid", "subgid"):
        assert (tmp_path / "etc" / name).read_text().split() == [*(table or "").split(), *added]


async def test_ubuntus_snap_of_chromium_is_passed_over_or_named(tmp_path, monkeypatch):
    lay_out(tmp_path, {"chromium-browser": '#!/bin/sh\nexec /snap/bin/chromium "$@"', "snap": ""})
    (tmp_path / "chromium").symlink_to("snap")
    monkeypatch.setenv("PATH", str(tmp_path))

    class Trial:
        async def obstacle(self, program):
            return f"tried {program.name}"

    assert "is a snap" in await Chromium(BrowserSettings(), Trial(), "").obstacle()
    lay_out(tmp_path, {"google-chrome": ""})
    assert await Chromium(BrowserSettings(), Trial(), "").obstacle() == "tried google-chrome"


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_beside_an_old_node_the_build_and_sandboxes_get_current_programs(tmp_path, monkeypatch, start_server):
    shutil.copytree(CHECKOUT / "scripts", tmp_path / "scripts")
    lay_out(tmp_path, {"bin/node": "#!/bin/sh\nexit 1", ".venv/bin/python": f'#!/bin/sh\nexec {sys.executable} "$@"'})
    assert run(tmp_path, tmp_path / "scripts/with-node", "sh", "-c", "npm -v >&2 && node -v").stdout.startswith("v26.")
    monkeypatch.setattr(layout, "NEWER", tmp_path / ".venv/conda-forge")
    server = await start_server()
    box = await box_of(server, await server.user("ada"))
    node, prefix, _, _, gh, *_ = (await box.sh("bash -lc 'node -v; npm prefix -g; gh --version'")).split()
    assert (node[:4], prefix) == ("v26.", "/home/user/.local")
    assert tuple(map(int, gh.split("."))) >= (2, 83)
