"""roost's terminal on `sandbox`, beside ttyd and terminado."""

import asyncio
import contextlib
import statistics
import subprocess
import time

import pytest

from tests.bench.terminal_clients import PROMPT, Roost, Terminado, Ttyd, connected, rival
from tests.support.common.server import ROOST
from tests.support.common.usage import memory_mib
from tests.support.stand_ins.relay import Relay

pytestmark = [pytest.mark.bench, pytest.mark.timeout(600)]

MEGABIT = 125_000
FILE_BYTES = 50_000_000
CAP_SECONDS = 4
ROUND_TRIP_SECONDS = 0.1
LINE = "the quick brown fox jumps over the lazy dog, 0123456789 and then a little more"


class Bench:
    def __init__(self, server, user, urls):
        self.server, self.user, self.urls = server, user, urls

    @contextlib.asynccontextmanager
    async def client(self, kind, **path):
        """Given a `path`, through a relay."""
        async with contextlib.AsyncExitStack() as stack:
            url = (await stack.enter_async_context(Relay(self.urls[kind], **path))).url if path else self.urls[kind]
            options = {"token": self.user.token} if kind is Roost else {}
            yield await stack.enter_async_context(connected(kind, url, **options))


async def echoes(client, count):
    """Milliseconds from a key to its echo by the shell's line editor."""
    times = []
    for index in range(count):
        times.append(await client.seconds_until("x", b"x") * 1000)
        if index % 50 == 49:
            await client.seconds_until("\x15\r", PROMPT)
        await asyncio.sleep(0.002)
    return times


def p99(times):
    return statistics.quantiles(times, n=100)[98]


async def make_file(client, path):
    await client.seconds_until(f"yes '{LINE}' | head -c {FILE_BYTES} > {path}\r", PROMPT)


async def measure_echo(bench, report):
    async with bench.client(Roost) as roost, bench.client(Ttyd) as ttyd, bench.client(Terminado) as terminado:
        times = {roost: [], ttyd: [], terminado: []}
        for _ in range(10):
            for client, taken in times.items():
                taken += await echoes(client, 50)
    ours, ttyds, terminados = map(statistics.median, times.values())
    note = f"roost {ours:.2f} ms, ttyd {ttyds:.2f}, terminado {terminados:.2f}"
    report("echo p50, roost / ttyd", ours / ttyds, "x", at_most=1.5, note=note)


async def measure_cat(bench, report, tmp_path):
    paths = {Roost: "big", Ttyd: tmp_path / "big", Terminado: tmp_path / "big"}

    async def cat(kind, parsed=True):
        async with bench.client(kind) as client:
            client.screen = client.screen if parsed else None
            return await client.seconds_until(f"cat {paths[kind]}\r", PROMPT)

    for kind in (Roost, Ttyd):
        async with bench.client(kind) as client:
            await make_file(client, paths[kind])
    times = {Roost: [], Ttyd: [], Terminado: []}
    for kind in (Roost, Ttyd, Terminado, Roost, Ttyd, Roost, Ttyd):
        times[kind].append(await cat(kind))
    unparsed = await cat(Ttyd, parsed=False)
    ours, ttyds, terminados = map(statistics.median, times.values())
    note = f"roost {ours:.2f} s, ttyd {ttyds:.2f} ({unparsed:.2f} if nothing parses), terminado {terminados:.2f}"
    report("cat of 50 MB, roost / ttyd", ours / ttyds, "x", at_most=1, note=note)

    async with bench.client(Roost, bytes_per_second=MEGABIT) as roost:
        ours = await roost.seconds_until("cat big\r", PROMPT)
    async with bench.client(Ttyd, bytes_per_second=MEGABIT) as ttyd:
        await ttyd.seconds_until(f"cat {paths[Ttyd]}\r", PROMPT, CAP_SECONDS)
    ttyds = CAP_SECONDS * FILE_BYTES / ttyd.received
    note = f"roost {ours:.2f} s, ttyd {ttyds:.0f} s (from its first {CAP_SECONDS} s)"
    report("cat of 50 MB at 1 Mbit/s, ttyd / roost", ttyds / ours, "x", at_least=50, note=note)


async def measure_ctrl_c(bench, report):
    async def interrupt(client, flood_seconds):
        await client.type(f"yes '{LINE}'\r")
        await client.watch(flood_seconds)
        return await client.seconds_until("\x03", PROMPT, CAP_SECONDS)

    async with bench.client(Roost, bytes_per_second=MEGABIT) as roost:
        ours = [await interrupt(roost, seconds) for seconds in (10, 0.3, 1, 1)]
    notes = []
    for kind in (Ttyd, Terminado):
        async with bench.client(kind, bytes_per_second=MEGABIT) as client:
            took = await interrupt(client, 1)
        notes.append(f"{kind.__name__.lower()} {f'{took:.2f}' if took else f'over {CAP_SECONDS}'} s")
    report("Ctrl-C in a flood at 1 Mbit/s, worst of 4", max(ours), "s", at_most=0.1, note=", ".join(notes))


async def measure_reattach(bench, report):
    async with bench.client(Roost) as first:
        await first.seconds_until(f"yes '{LINE}' | head -n 12000\r", PROMPT)
    screens, histories = [], []
    async with Relay(bench.server.url, round_trip_seconds=ROUND_TRIP_SECONDS) as relay:
        for _ in range(5):
            async with bench.user.session.ws_connect(relay.url + Roost.path) as socket:
                client, opened = Roost(socket), time.perf_counter()
                await client.open(bench.user.token, first.name)
                await client.until(PROMPT)
                screens.append(time.perf_counter() - opened - ROUND_TRIP_SECONDS)
                await socket.send_json({"type": "history"})
                await client.until(PROMPT)
                histories.append(time.perf_counter() - opened)
    note = f"10,000 lines of history follow by {statistics.median(histories):.2f} s, at a round trip of 100 ms"
    report("re-attach: screen, beyond one round trip", statistics.median(screens) * 1000, "ms", at_most=20, note=note)


@contextlib.asynccontextmanager
async def running(*argv, **options):
    process = await asyncio.create_subprocess_exec(*argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **options)
    try:
        yield process
        assert process.returncode is None
    finally:
        process.kill()
        await process.wait()


async def measure_echo_under_load(bench, report):
    server = bench.server
    other = await server.user("other")
    await other.post("/api/v1/terminals", {"name": "main"})
    async with bench.client(Roost) as roost:
        await make_file(roost, "big")
        quiet = p99(await echoes(roost, 500))
        limit = round(max(3 * quiet, 10), 1)

        async with running(*ROOST, "attach", env=server.environment(other)) as flooder:
            flooder.stdin.write(f"yes '{LINE}'\r".encode())
            while (await other.get("/api/v1/terminals/main/screen"))["text"].count(LINE) < 10:
                await asyncio.sleep(0.05)
            flooded = p99(await echoes(roost, 500))
        await other.delete("/api/v1/terminals/main")
        report("echo p99 while another user floods", flooded, "ms", at_most=limit, note=f"{quiet:.2f} ms when quiet")

        address = f"{server.url}/api/v1/files/content?path=big&again=[1-100000]"
        async with running("curl", "-sf", "--fail-early", "-H", f"Authorization: Bearer {bench.user.token}", address):
            downloading = p99(await echoes(roost, 500))
        report("echo p99 while the same user downloads", downloading, "ms", at_most=limit)


async def measure_memory_with_a_stalled_viewer(bench, report):
    async with bench.client(Roost) as roost:
        await roost.type(f"yes '{LINE}'\r")
        await roost.watch(1)
        before = memory_mib(bench.server.process.pid)
        # The worst viewer: it reads nothing, yet claims to have drawn everything.
        roost.socket._conn.transport.pause_reading()
        for _ in range(500):
            await roost.socket.send_json({"type": "ack", "bytes": 2**50})
            await asyncio.sleep(0.01)
        growth = memory_mib(bench.server.process.pid) - before
    report("gateway growth in 5 s of flood to a stalled viewer", growth, "MiB", at_most=2)


async def test_terminals(server_process, report, tmp_path):
    """One test, since starting the three servers for each measure would take longer than measuring."""
    async with rival(Ttyd) as ttyd, rival(Terminado) as terminado:
        urls = {Roost: server_process.url, Ttyd: ttyd, Terminado: terminado}
        bench = Bench(server_process, await server_process.user(), urls)
        await measure_echo(bench, report)
        await measure_reattach(bench, report)
        await measure_cat(bench, report, tmp_path)
        await measure_ctrl_c(bench, report)
        await measure_echo_under_load(bench, report)
        await measure_memory_with_a_stalled_viewer(bench, report)
