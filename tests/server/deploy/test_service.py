"""`roost service`. Stand-ins record what systemd is asked; the real `systemd-analyze` judges the unit."""

import asyncio
import os
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from roost_server.cli import doctor
from roost_server.cli import service as command
from roost_server.deploy import lasting, systemd
from roost_server.deploy.unit import environment_text, unit_text
from roost_server.sections import load_settings
from roost_server.store.disk import state_lock
from roost_vm.errors import RoostError
from tests.support.common.server import ServerProcess, free_port
from tests.support.hosts.pools import needs_loop_mounts

STAND_IN = """#!/bin/sh
call="${0##*/} $*"
echo "$call" >> "${0%/*}/calls"
case "$call" in
    *--version) echo "systemd 252 (252.38-1)" ;;
    *TimeoutStopUSec*) [ -e "$ETC"/systemd/system/user@1000.service.d/*.conf ] && echo 5min 30s || echo "$STOP" ;;
    journalctl*) echo "roost: the port is taken" ;;
    *is-active*|*"${ROOST_TEST_FAILING:-nothing}"*) exit 1 ;;
esac
case "$call" in sudo*) exec "$@" ;; esac
"""


class Host:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch

    def run(self, *arguments, uid=1000, failing="nothing"):
        with self._monkeypatch.context() as patch:
            patch.setattr(command.os, "geteuid", lambda: uid)
            return CliRunner().invoke(command.service, arguments, env={"ROOST_TEST_FAILING": failing})

    @property
    def calls(self):
        return (self.folder / "bin/calls").read_text().splitlines()


@pytest.fixture
def host(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("systemctl", "loginctl", "journalctl", "sudo", "sysctl"):
        (tmp_path / "bin" / name).write_text(STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setattr(systemd, "SYSTEM_UNITS", tmp_path / "system")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "100% $mine"))
    monkeypatch.setenv("ROOST_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr(lasting, "ETC", tmp_path / "etc")
    monkeypatch.setenv("ETC", str(tmp_path / "etc"))
    monkeypatch.setenv("STOP", "5s")  # As on Ubuntu.
    monkeypatch.setenv("LOGNAME", "ada")
    return Host(tmp_path, monkeypatch)


@pytest.mark.parametrize(("uid", "scope"), [(0, ""), (1000, " --user")])
def test_install_and_uninstall(host, monkeypatch, uid, scope):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-model-key")
    assert host.run("install", "--tailscale", "--driver", "sandbox", "--no-pool", uid=uid).exit_code == 0
    (unit,) = host.folder.rglob("roost.service")
    assert unit.parent.name == ("user" if uid else "system")
    assert '"up" "--tailscale" "--driver=sandbox"' in unit.read_text()
    assert "the-model-key" not in unit.read_text()
    assert 'ANTHROPIC_API_KEY="the-model-key"' in unit.with_suffix(".env").read_text()
    assert unit.with_suffix(".env").stat().st_mode & 0o077 == 0
    assert host.calls[-2:] == [f"systemctl{scope} enable roost.service", f"systemctl{scope} restart roost.service"]
    assert ("loginctl --no-ask-password enable-linger ada" in host.calls) is bool(uid)

    (host.folder / "state/machines").mkdir()
    assert "Turned off 0 machines" in host.run("uninstall", uid=uid).output
    assert f"systemctl{scope} disable --now roost.service" in host.calls
    assert not list(unit.parent.iterdir())
    assert (host.folder / "state").exists()
    assert "There is no unit" in str(host.run("uninstall", uid=uid).exception)


@pytest.mark.slow
@needs_loop_mounts
def test_a_new_server_of_roots_on_ext4_gets_a_pool(host_disk, host, monkeypatch):
    def install(name, *flags, uid=0):
        monkeypatch.setenv("ROOST_STATE_DIR", str(host_disk.folder / name))
        done = host.run("install", "--driver", "sandbox", *flags, uid=uid)
        assert done.exit_code == 0, done.exception
        return done.output

    assert "in the pool" in install("new")
    assert "pool" not in install("users", uid=1000).replace(str(host.folder), "")
    install("unwanted", "--no-pool")
    (host_disk.folder / "used/machines/m1").mkdir(parents=True)
    assert "run `roost pool create`" in install("used")
    shutil.copy("/bin/false", host.folder / "bin/mount")
    assert "No pool was made" in install("no-loop-device")
    assert [path.relative_to(host_disk.folder).parts[0] for path in host_disk.folder.glob("*/pool*")] == ["new"] * 2


def test_what_would_not_last_is_refused_with_its_fix(host):
    assert "sudo loginctl enable-linger ada" in str(host.run("install", failing="enable-linger").exception)
    with state_lock(host.folder / "state"):
        assert "Another roost server" in str(host.run("install").exception)
    assert "must be HOST:PORT" in str(host.run("install", "--listen", "7700").exception)
    assert not list(host.folder.rglob("roost.service"))
    assert "the port is taken" in str(host.run("install", failing="restart").exception)
    assert host.calls[-1] == "systemctl --user disable --now roost.service"
    (unit,) = host.folder.rglob("roost.service")
    unit.write_text("[Service]\n")
    assert all("did not write" in str(host.run(verb).exception) for verb in ("install", "uninstall"))
    assert unit.read_text() == "[Service]\n"


@pytest.mark.parametrize(("span", "enough"), [("5s", False), ("2min", False), ("1h 1s", True), ("infinity", True)])
def test_a_user_unit_is_not_installed_until_a_reboot_leaves_it_time_to_save(host, monkeypatch, span, enough):
    monkeypatch.setenv("STOP", span)
    refusal = host.run("install", failing="sudo").exception
    assert (f"only {span} to save its machines" in str(refusal)) is not enough
    assert bool(list(host.folder.rglob("roost.service"))) is enough
    assert host.run("install").exit_code == 0
    assert ("systemctl daemon-reload" in host.calls) is not enough


async def test_doctor_tells_of_an_installed_unit_that_a_reboot_would_cut_short(host, monkeypatch):
    host.run("install")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert await doctor.check_unit(load_settings()) == []
    shutil.rmtree(host.folder / "etc")
    [(level, text)] = await doctor.check_unit(load_settings())
    subprocess.run(text.partition("Run: ")[2], shell=True, check=True)
    assert (level, await doctor.check_unit(load_settings())) == ("error", [])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_for_systemd_the_longer_time_wins_over_ubuntus(host):
    host.run("install")
    units = host.folder / "etc/systemd/system"
    (units / "user@.service.d").mkdir()
    (units / "user@.service.d/timeout.conf").write_text("[Service]\nTimeoutStopSec=5\n")
    variables = os.environ | {"SYSTEMD_UNIT_PATH": f"{units}:", "SYSTEMD_LOG_LEVEL": "debug"}
    done = subprocess.run(["systemd-analyze", "verify", "user@1000.service"], env=variables, capture_output=True)
    assert b"TimeoutStopSec: 5min 30s" in done.stdout


def test_low_ports_are_opened_for_good_and_only_when_needed(host):
    host.run("install")
    host.run("install", "--domain", "roost.test", "--no-pool", uid=0)
    assert not (host.folder / "etc/sysctl.d").exists()
    for _ in range(2):
        assert host.run("install", "--domain", "roost.test").exit_code == 0
    assert (host.folder / "etc/sysctl.d/zz-roost.conf").read_text() == "net.ipv4.ip_unprivileged_port_start=80\n"
    assert host.calls.count("sysctl -qw net.ipv4.ip_unprivileged_port_start=80") == 1


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("system", [True, False])
def test_systemd_accepts_the_unit(tmp_path, system):
    version = int(subprocess.check_output(["systemd-analyze", "--version"]).split()[1])
    odd = tmp_path / "50% of $HOME"
    odd.mkdir()
    (odd / "python").symlink_to(sys.executable)
    text = unit_text([str(odd / "python"), 'a "b" \\'], odd, odd / "roost.env", system=system, version=version)
    (tmp_path / "roost.service").write_text(text)
    verify = ["systemd-analyze", *([] if system else ["--user"]), "verify", tmp_path / "roost.service"]
    done = subprocess.run(verify, capture_output=True, text=True, env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)})
    assert (done.returncode, [line for line in done.stderr.splitlines() if "roost" in line]) == (0, [])
    assert "KillMode=process" in text.splitlines()


def test_values_are_kept_whole_and_a_login_is_not_kept(tmp_path):
    value = 'a "b" $c `d` \\ é\nsecond line'
    (tmp_path / "file").write_text(environment_text({"ROOST_MODEL": value, "ROOST_TOKEN": "mine", "EDITOR": "vi"}))
    script = f'. {shlex.quote(str(tmp_path / "file"))}; printf %s "$ROOST_MODEL$ROOST_TOKEN$EDITOR"'
    assert subprocess.check_output(["sh", "-c", script], env={}).decode() == value
    with pytest.raises(RoostError, match="control character"):
        unit_text(["/bin/roost", "a\nUser=root"], tmp_path, tmp_path, system=True, version=257)


@pytest.mark.e2e
async def test_as_a_unit_the_server_reports_ready_and_logs_no_pairing_link(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(f"\0roost-test-{free_port()}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{notices.getsockname()[1:].decode()}")
        notices.settimeout(60)
        server = ServerProcess(tmp_path / "state", {}, None)
        try:
            await server.start()
            assert await asyncio.to_thread(notices.recv, 64) == b"READY=1"
        finally:
            await server.stop()
    assert "#pair=" not in server.output
