"""One gateway at two sizes ten times apart: sleeping users, attached viewers, and awake `sandbox` machines."""

import asyncio
import contextlib
import itertools
import statistics
import struct
import time

import aiohttp
import pytest

from roost_server.accounts.tables import Device, User
from roost_server.assembly import open_server
from roost_server.machines.tables import MachineRow
from roost_server.sections import load_settings
from tests.support.clients.api import Api, next_message
from tests.support.common.usage import cpu_seconds, memory_mib

pytestmark = pytest.mark.bench
VIEWERS_A_TERMINAL = 10
IDLE_SECONDS = 25
"""Longer than the interval of the sockets' pings."""
KEYS = 600


async def populate(state_dir, sleeping, awake):
    """Return the tokens of the users who will be awake."""
    async with open_server(load_settings({"ROOST_STATE_DIR": str(state_dir)})) as server:
        users = [User(name=f"user{number}") for number in range(sleeping)]
        await server.db.run(lambda session: session.add_all(users))
        rows = [Device(user_id=user.id, name="phone") for user in users]
        own = {"name": "main", "driver": "sandbox", "primary": True, "created_at": 0}
        rows += [MachineRow(id=user.id, user_id=user.id, **own) for user in users]
        await server.db.run(lambda session: session.add_all(rows))
        return [(await server.accounts.add_device(user.id, "bench")).token for user in users[:awake]]


class Viewer:
    async def attach(self, stack, user, terminal, name):
        self.socket = await stack.enter_async_context(user.socket("/api/v1/terminal"))
        size = {"cols": 80, "rows": 24}
        await self.socket.send_json(
            {"type": "attach", "version": 1, "terminal": terminal, "viewer": terminal + name} | size
        )
        self.incarnation = (await next_message(self.socket, "attached"))["incarnation"]
        self.seq, self.echoed = 0, asyncio.Event()
        stack.callback(asyncio.create_task(self._read()).cancel)
        return self

    async def _read(self):
        received = 0
        async for frame in self.socket:
            if frame.type is aiohttp.WSMsgType.BINARY:
                self.echoed.set()
                received += len(frame.data) - 1
                await self.socket.send_json({"type": "ack", "bytes": received})

    async def echo_seconds(self):
        self.echoed.clear()
        started = time.perf_counter()
        await self.socket.send_bytes(struct.pack(">BQQ", 1, self.incarnation, self.seq) + b"x")
        self.seq += 1
        await self.echoed.wait()
        return time.perf_counter() - started


async def measure(start_server_process, state_dir, report, sleeping, viewers, machines):
    size = f"{sleeping} users, {viewers} viewers, {machines} machines"
    tokens = await populate(state_dir, sleeping, machines)
    started = time.perf_counter()
    server = await start_server_process(state_dir=state_dir, memory_mib=256)
    report(f"start-up; {size}", time.perf_counter() - started, "s", at_most=2)
    pid, users = server.process.pid, [Api(server.session, server.url, token) for token in tokens]
    terminals = [(user, f"t{number}") for user in users for number in range(viewers // machines // VIEWERS_A_TERMINAL)]
    async with contextlib.AsyncExitStack() as stack:
        typists = [await Viewer().attach(stack, *terminal, "typist") for terminal in terminals]
        before, cpu_before = memory_mib(pid), cpu_seconds(pid)
        for terminal, number in itertools.product(terminals, range(VIEWERS_A_TERMINAL - 1)):
            await Viewer().attach(stack, *terminal, f"watcher{number}")
        watchers = viewers - len(typists)
        kib, attach_ms = (memory_mib(pid) - before) * 1024 / watchers, (cpu_seconds(pid) - cpu_before) * 1000 / watchers
        report(f"gateway memory for one more viewer; {size}", kib, "KiB")
        report(f"gateway CPU to attach one; {size}", attach_ms, "ms")

        await asyncio.sleep(2)
        cpu_before = cpu_seconds(pid)
        await asyncio.sleep(IDLE_SECONDS)
        report(f"idle CPU; {size}", (cpu_seconds(pid) - cpu_before) / IDLE_SECONDS * 100, "% of a core", at_most=2)

        echoes, cpu_before = [], cpu_seconds(pid)
        for typist in itertools.islice(itertools.cycle(typists), KEYS):
            echoes.append(await typist.echo_seconds())
            await asyncio.sleep(0.01)
        key_ms = (cpu_seconds(pid) - cpu_before) * 1000 / KEYS
        report(f"echo p99; {size}", statistics.quantiles(echoes, n=100)[-1] * 1000, "ms", at_most=20)
        report(f"gateway memory; {size}", memory_mib(pid, "VmHWM") * 1.048576, "MB", at_most=300)
    await server.stop()
    return kib, key_ms


@pytest.mark.timeout(900)
async def test_two_sizes(start_server_process, report, tmp_path):
    small = await measure(start_server_process, tmp_path / "small/state", report, 1000, 100, 5)
    large = await measure(start_server_process, tmp_path / "large/state", report, 10_000, 1000, 50)
    report("memory per viewer, large / small", large[0] / small[0], "x", at_most=1.5)
    report("gateway CPU per key, large / small", large[1] / small[1], "x", at_most=1.5)
