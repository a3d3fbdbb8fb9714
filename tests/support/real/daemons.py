"""A real OpenSSH and a real Redis on loopback."""

import asyncio
import contextlib
import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.common.server import free_port
from tests.support.common.waiting import eventually


@contextlib.asynccontextmanager
async def _running(port, name, *arguments):
    program = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    process = await asyncio.create_subprocess_exec(
        program or pytest.skip(f"{name} is not installed: see tests/packages"), *arguments, stdout=subprocess.DEVNULL
    )

    def listens():
        assert process.returncode is None, f"{name} did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await eventually(listens)
        yield
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


@pytest.fixture
async def redis(tmp_path_factory):
    """Its port."""
    port, folder = free_port(), tmp_path_factory.mktemp("redis")
    async with _running(port, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder):
        yield port


@pytest.fixture
async def git_over_ssh(tmp_path_factory):
    """`user` logs in at `port` with the private `key`, and can only use git, on the repositories in `folder`."""
    port, folder = free_port(), tmp_path_factory.mktemp("sshd")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Root's sshd confines itself there.
    (folder / "config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        LogLevel FATAL
        DisableForwarding yes
        ForceCommand cd {folder} && git-shell -c "$SSH_ORIGINAL_COMMAND"
    """)
    async with _running(port, "sshd", "-De", "-f", folder / "config"):
        yield SimpleNamespace(port=port, folder=folder, user=getpass.getuser(), key=(folder / "user").read_bytes())
