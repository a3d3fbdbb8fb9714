"""The client commands on a simulated macOS: what only Linux has is taken away before roost is imported."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support.clients.chat import model_settings
from tests.support.common.server import run_cli
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e

MACOS = """
import asyncio, os, platform, re, resource, select, selectors, signal, socket, subprocess, sys, time, urllib.request

LINUX_ONLY = {
    os: r"O_PATH|O_TMPFILE|O_DIRECT$|memfd_|MFD_|pidfd_|P_PIDFD|sched_.etaffinity|.*xattr|.etres.id|eventfd|splice"
        r"|pipe2|fdatasync|posix_f|copy_file_range|getrandom|unshare|setns|CLONE_",
    select: r"epoll|EPOLL",
    selectors: r"EpollSelector",
    signal: r"pidfd_|SIGRT|SIGPWR",
    socket: r"AF_VSOCK|AF_NETLINK|VMADDR_|SO_PEERCRED|TCP_KEEPIDLE|TCP_USER_TIMEOUT|TCP_QUICKACK|TCP_CORK",
    resource: r"prlimit",
    time: r"CLOCK_BOOTTIME",
}
for module, pattern in LINUX_ONLY.items():
    for name in [name for name in vars(module) if re.match(pattern, name)]:
        delattr(module, name)
selectors.DefaultSelector = selectors.PollSelector
for name in ("pyghostty", "roost_vm.guest", "roost_vm.drivers.process", "roost_vm.drivers.sandbox", "roost_vm.image"):
    sys.modules[name] = None
sys.platform, platform.system = "darwin", lambda: "Darwin"

from roost_server.cli.main import main
main()
"""


@pytest.fixture
def server_settings(model):
    return model_settings(model)


async def test_the_clients_run_and_the_server_names_another_way(server, ada, model, tmp_path):
    environment = server.environment(ada)

    async def roost(*arguments, status=0):
        done = await run_cli(*arguments, env=environment, command=[sys.executable, "-c", MACOS], cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    listed = await roost("--help")  # This imports every command.
    assert all(f"  {name} " in listed for name in ("attach", "exec", "login", "up"))
    assert "docker compose up" in await roost("up", "--domain", "roost.test", status=1)
    (tmp_path / "note").write_text("from a Mac")
    await roost("cp", "note", ":note")
    assert await roost("exec", "--", "cat", "note") == "from a Mac"
    model.script(say("Hello."))
    assert "Hello." in await roost("send", "Hi")


def test_no_linux_only_package_is_required(pytestconfig):
    required = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [each.partition(";")[2].strip() for each in required if "ghostty" in each] == ["sys_platform == 'linux'"]


def test_make_up_names_the_way_to_run_the_server(pytestconfig, tmp_path):
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin\n")
    (tmp_path / "uname").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["make", "install"], cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "docker compose up" in done.stderr
