"""A server on default settings, on what looks like a computer of its own.

The test, its stand-ins, its browser and the server share a network that has only loopback. So the usual ports are
free, and a default that names an outside host leads nowhere. The server also has a mount namespace, in which the host's
store holds the authority of the stand-ins, as a real host's holds those of the real servers.
"""

import asyncio
import contextlib
import ctypes
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from tests.support.clients.api import Api
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.server import ROOST, run_cli
from tests.support.common.waiting import eventually

CHECKOUT = Path(__file__).parents[3]
URL = "http://127.0.0.1:7700"
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
CLONE_NEWNET = 0x40000000
MOUNT = f'mount --bind "$1" {SYSTEM_BUNDLE}; mount --bind "$2" /etc/hosts; shift 2; exec "$@"'


@pytest.fixture
def own_network():
    """It holds what this thread opens or starts from here on, so ask for it before any fixture that listens."""
    if os.geteuid() != 0:
        pytest.skip("a network of the test's own is made as root")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as usual:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(usual.fileno(), CLONE_NEWNET) == 0


async def serve_as_the_api(model, upstreams, port=0):
    """Have the scripted model answer by HTTPS under the real API's name, and return its port."""
    await web.TCPSite(model._runner, "127.0.0.1", port, ssl_context=upstreams.tls("api.anthropic.com")).start()
    return model._runner.addresses[-1][1]


async def pairing_link(output, process, seconds):
    def printed():
        assert process.returncode is None, output()
        return re.search(r"http\S+#pair=\S+", output())

    return (await eventually(printed, seconds))[0]


class OwnHost:
    def __init__(self, folder, authority):
        self.folder, self.state_dir = folder, folder / "roost"
        self.store, self.hosts = folder / "store", folder / "hosts"
        self.store.write_text(SYSTEM_BUNDLE.read_text() + authority.read_text())
        self.hosts.write_text("127.0.0.1 localhost\n")
        kept = {
            name: os.environ[name]
            for name in ("PATH", "PYTHONPATH", "HOME", "XDG_CACHE_HOME", "ROOST_CACHE_DIR")
            if name in os.environ
        }
        self.environment = kept | {"XDG_STATE_HOME": str(folder), "XDG_CONFIG_HOME": str(folder / "config")}
        self.enter = ["unshare", "--mount", "sh", "-ec", MOUNT, "sh", str(self.store), str(self.hosts)]

    def output(self):
        return (self.folder / "log").read_text()

    async def cli(self, *arguments, **variables):
        return await run_cli(*arguments, env=self.environment | variables, command=[*self.enter, *ROOST])

    async def owner(self, session):
        return Api(session, URL, (await self.cli("token", "owner")).stdout.strip(), name="owner")

    @contextlib.asynccontextmanager
    async def serving(self, *command):
        """Run `command` in the checkout, and yield the pairing link that it prints."""
        with (self.folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = await asyncio.create_subprocess_exec(
                *self.enter, *command, cwd=CHECKOUT, env=self.environment, start_new_session=True, **streams
            )
        try:
            yield await pairing_link(self.output, process, 300)
            assert "Traceback" not in self.output()
        finally:
            print(self.output())
            if process.returncode is None:
                token = (await self.cli("token", "owner")).stdout.strip()
                await self.cli("sleep", "--cold", ROOST_URL=URL, ROOST_TOKEN=token)
                os.killpg(process.pid, signal.SIGINT)
                await process.wait()
            assert_no_leaks(self.state_dir)


@pytest.fixture
def own_host(own_network, upstreams, tmp_path_factory):
    return OwnHost(tmp_path_factory.mktemp("h"), upstreams.ca_file)
