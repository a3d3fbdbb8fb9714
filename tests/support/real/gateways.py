"""Two real gateways of one fleet behind Caddy, each with a network that a test can cut."""

import asyncio
import contextlib
import math
import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest
from yarl import URL

from roost_server.store.database import make_engine
from roost_server.store.gateway_lock import GatewayLock
from roost_vm.drivers.sandbox.freezer import generations
from roost_vm.image.programs import which
from tests.support.clients.api import Api, new_session
from tests.support.clients.chat import model_settings
from tests.support.clients.https import running
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.server import ServerProcess, free_port
from tests.support.common.waiting import eventually
from tests.support.real.nomad import MACHINE_MIB, PATIENCE_SECONDS, SHIPPED
from tests.support.stand_ins.relay import Relay


class Gateway(ServerProcess):
    """`database` is its way to PostgreSQL, and `front` is Caddy's way to it."""

    database = front = None

    async def stand_by(self):
        with self.state_dir.with_suffix(".log").open("ab") as log:
            earlier = self.output.count("standing by")
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = await asyncio.create_subprocess_exec(
                *self.command, "up", "--standby", env=self.environment(), **streams
            )
        await self.until_said("standing by", earlier)

    async def until_said(self, words, earlier=0):
        def said():
            assert self.process.returncode is None, self.output
            return self.output.count(words) > earlier

        await eventually(said, PATIENCE_SECONDS)

    @property
    def child(self):
        """The pid of the process that serves, or None while it stands by."""
        return next((each.pid for generation in generations(self.process.pid) for each in generation), None)

    def signal_both(self, number):
        for pid in filter(None, (self.child, self.process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def cut_from_database(self):
        _silence(self.database)

    async def lose_power(self):
        """Nobody is told that its connections have ended."""
        _silence(self.database)
        _silence(self.front)
        await self.kill()

    def mend(self):
        self.database.refusals_left = self.front.refusals_left = 0

    async def close(self):
        if self.process and self.process.returncode is None:
            self.signal_both(signal.SIGCONT)
            await self.stop()
        if self.process:
            print(f"--- {self.state_dir.name}\n{self.output}")


def _silence(relay):
    relay.black_hole()
    relay.refusals_left = math.inf


def _caddyfile(port, gateways):
    """The shipped way to choose a gateway, and the shipped site on loopback. The sites with TLS are left out."""
    shipped = (SHIPPED.parent / "caddy/standby.Caddyfile").read_text()
    text = shipped[shipped.index("(gateways)") : shipped.index("\nroost.example.com")]
    text += shipped[shipped.index("\nhttp://127.0.0.1:7699") :].replace("7699", str(port))
    for name, gateway in zip("ab", gateways, strict=True):
        text = text.replace(f"gateway-{name}.internal:7700", f"127.0.0.1:{gateway.front.port}")
    return "{\nadmin off\nauto_https off\n}\n" + text


@pytest.fixture
async def gateways(nomad, minio, postgres, model, tmp_path):
    """`first` is active and `second` stands by. `owner` calls through Caddy, and `lock` reads the database directly."""
    caddy, port = which("caddy") or pytest.skip("caddy is not installed"), free_port()
    settings = nomad.settings | minio.settings | model_settings(model)
    settings |= {"memory_mib": MACHINE_MIB, "disk_gib": 2, "fleet_driver": "sandbox"}
    settings |= {"public_url": f"http://127.0.0.1:{port}", "trusted_proxies": ["127.0.0.1"]}
    async with contextlib.AsyncExitStack() as stack:
        session = await stack.enter_async_context(new_session())
        first, second = both = [Gateway(tmp_path / name, settings, session) for name in ("first", "second")]
        for gateway in both:
            gateway.url = f"http://{gateway.settings['listen']}"
            gateway.front = await stack.enter_async_context(Relay(gateway.url))
            gateway.database = await stack.enter_async_context(Relay(postgres))
            gateway.settings["database_url"] = str(URL(postgres).with_port(gateway.database.port))
            stack.callback(assert_no_leaks, gateway.state_dir)
            stack.push_async_callback(gateway.close)
        (file := tmp_path / "Caddyfile").write_text(_caddyfile(port, both))
        folders = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
        proxy = running(caddy, "run", "--config", file, ports=[port], log=tmp_path / "caddy.log", **folders)
        await stack.enter_async_context(proxy)
        await first.start()
        second.state_dir.mkdir()
        shutil.copy(first.state_dir / "master.key", second.state_dir)
        await second.stand_by()
        owner = Api(session, settings["public_url"], (await first.user()).token)
        lock = stack.enter_context(contextlib.closing(GatewayLock(make_engine(tmp_path, postgres))))
        yield SimpleNamespace(first=first, second=second, owner=owner, lock=lock)
