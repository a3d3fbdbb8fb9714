"""Real servers for tests: in this process, or as a `roost up` of its own."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys

import aiohttp
import pytest

from roost_server.assembly import run_server
from roost_server.sections import load_settings
from roost_server.store.database import open_database
from tests.support.clients.api import Api, new_session
from tests.support.common.leaks import assert_no_leaks
from tests.support.common.waiting import eventually

ROOST = [sys.executable, "-m", "roost_server"]
DEFAULTS = {
    "driver": "sandbox",
    "inference_url": "http://127.0.0.1:9",
    "named_upstreams_only": True,
    "preview_ports": "any",
    "ssh_listen": "127.0.0.1:0",
}


def _own_ports():
    """Below the range that the kernel hands out, and shared out among pytest's workers."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return itertools.cycle(random.SystemRandom().sample(ports, len(ports)))


_PORTS = _own_ports()


def free_port():
    """A port that no other test takes while its server starts or restarts."""
    for port in itertools.islice(_PORTS, 100):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("Cannot listen on any of 100 loopback ports.")


async def run_cli(*args, env, input=b"", cwd=None, command=ROOST):
    """Run `roost ARGS` to its end. Output is text unless `input` is bytes that are not empty."""
    process = await asyncio.create_subprocess_exec(
        *command,
        *map(str, args),
        env=env,
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    binary = input and isinstance(input, bytes)
    try:
        out, err = await process.communicate(input.encode() if isinstance(input, str) else input)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return subprocess.CompletedProcess(args, process.returncode, out if binary else out.decode(), err.decode())


class Reachable:
    """What both kinds of server offer."""

    command = ROOST

    def __init__(self, state_dir, settings, session):
        self.state_dir, self.settings, self.session = state_dir, DEFAULTS | settings, session
        self.settings.setdefault("listen", f"127.0.0.1:{free_port()}")
        self.url = None

    @property
    def anonymous(self):
        return Api(self.session, self.url)

    def environment(self, user=None):
        """For a `roost` command: this server's settings and, given a user, their login."""
        given = {f"ROOST_{name.upper()}": _text(value) for name, value in self.settings.items() if value is not None}
        login = {"ROOST_TOKEN": user.token} if user else {}
        folders = {"ROOST_STATE_DIR": str(self.state_dir), "XDG_CONFIG_HOME": str(self.state_dir.parent / "config")}
        return os.environ | given | login | folders | {"ROOST_URL": self.url or ""}

    async def cli(self, *args, user=None, **options):
        return await run_cli(*args, env=self.environment(user), command=self.command, **options)


class LocalServer(Reachable):
    """Runs on the test's own event loop, so tests can reach its `parts`."""

    async def start(self, **changes):
        self.settings |= changes
        app_files = self.settings.pop("app_files", None)
        self._running = contextlib.AsyncExitStack()
        settings = load_settings(os.environ | {"ROOST_STATE_DIR": str(self.state_dir)}, **self.settings)
        server = await self._running.enter_async_context(run_server(settings, app_files))
        self.parts = server
        self.settings["listen"] = f"{self.parts.site.host}:{self.parts.site.port}"
        self.url = f"http://127.0.0.1:{self.parts.site.port}"

    async def stop(self):
        await self._running.aclose()

    async def restart(self, **changes):
        await self.stop()
        await self.start(**changes)

    async def user(self, name="ada", admin=False):
        """A new device of that user, who is added if need be."""
        accounts = self.parts.accounts
        user = next((user for user in await accounts.users() if user.name == name), None)
        user = user or await accounts.add_user(name, admin=admin)
        return Api(self.session, self.url, (await accounts.add_device(user.id, "test")).token, user.id, name)


class ServerProcess(Reachable):
    """A real `roost up`. It keeps its port across restarts."""

    process = None

    @property
    def output(self):
        return self.state_dir.with_suffix(".log").read_text()

    async def start(self, *flags, **changes):
        self.settings |= changes
        self.url = f"http://{self.settings['listen']}"
        with self.state_dir.with_suffix(".log").open("ab") as log:
            earlier = self.output.count("roost is listening")
            self.process = await asyncio.create_subprocess_exec(
                *self.command, "up", *flags, env=self.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def ready():
            assert self.process.returncode is None, self.output
            return self.output.count("roost is listening") > earlier

        await eventually(ready, seconds=900)  # The first start on a VM driver builds the image.

    async def stop(self, number=signal.SIGTERM):
        if self.process and self.process.returncode is None:
            self.process.send_signal(number)
            await self.process.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def user(self, name="owner", admin=False):
        """A new device of that user, who is added if need be."""
        if name != "owner":
            await self.cli("user", "add", name, *(["--admin"] if admin else []))
        made = await self.cli("token", name)
        assert made.returncode == 0, made.stderr
        api = Api(self.session, self.url, made.stdout.strip(), name=name)
        with contextlib.suppress(aiohttp.ClientError):
            api.id = (await api.get("/api/v1/me"))["id"]
        return api


def _text(value):
    return value if isinstance(value, str) else str(value) if isinstance(value, os.PathLike) else json.dumps(value)


@pytest.fixture(scope="session")
def _migrated_state(tmp_path_factory):
    """A folder with only an empty database, since the migrations take most of a local server's first start."""
    folder = tmp_path_factory.mktemp("migrated")
    open_database(folder).close()
    return folder


@pytest.fixture
async def _servers(tmp_path_factory, _migrated_state):
    async with contextlib.AsyncExitStack() as running:
        session = await running.enter_async_context(new_session())

        async def start(kind, settings):
            if not (state_dir := settings.pop("state_dir", None)):
                state_dir = tmp_path_factory.mktemp("s") / "state"
                if kind is LocalServer and not settings.get("database_url"):
                    shutil.copytree(_migrated_state, state_dir)
            server = kind(state_dir, settings, session)
            server.command = settings.pop("command", ROOST)
            server.settings.pop("command", None)
            running.callback(assert_no_leaks, server.state_dir)
            running.push_async_callback(server.stop)
            await server.start()
            return server

        yield start


@pytest.fixture
def start_server(_servers):
    """`await start_server(idle_seconds=1)`: any settings, and `state_dir`."""
    return lambda **settings: _servers(LocalServer, settings)


@pytest.fixture
def start_server_process(_servers):
    """Like `start_server`; also takes `command`, the argv of another installation's `roost`."""
    return lambda **settings: _servers(ServerProcess, settings)


@pytest.fixture
def server_settings():
    """Override this in a test module to change the settings of `server` and `server_process`."""
    return {}


@pytest.fixture
async def server(start_server, server_settings):
    return await start_server(**server_settings)


@pytest.fixture
async def server_process(start_server_process, server_settings):
    return await start_server_process(**server_settings)


@pytest.fixture
async def ada(server):
    return await server.user("ada")
