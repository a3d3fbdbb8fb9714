"""What the egress proxy costs: a program in a sandbox and a real `roost up`, against the same program on the host."""

import asyncio
import contextlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web

from roost_vm.drivers.sandbox.layout import PYTHON
from tests.support.common.server import run_cli
from tests.support.common.usage import cpu_seconds

pytestmark = pytest.mark.bench

STREAMS = 100
EVENTS = 100
EVENT_SECONDS = 0.05
DOWNLOAD_BYTES = 300 * 10**6
ROUNDS = 5
LISTENER = Path(__file__).with_name("egress_listener.py").read_text()
PLAIN_RELAY = """
import asyncio, sys, uvloop

async def copy(reader, writer):
    while data := await reader.read(2**18):
        writer.write(data)
        await writer.drain()
    writer.close()

async def relay(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

uvloop.run(main())
"""


class Events:
    """Streams that start once all are open, and are evenly staggered. Each event carries the time it was sent."""

    def __init__(self):
        self.all_open = asyncio.Barrier(STREAMS)

    async def serve(self, request):
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        place = await self.all_open.wait()
        due = time.monotonic() + 0.5 + EVENT_SECONDS * place / STREAMS
        for number in range(EVENTS):
            await asyncio.sleep(due + number * EVENT_SECONDS - time.monotonic())
            delta = {"type": "text_delta", "text": f"<{time.monotonic_ns()}>"}
            event = json.dumps({"type": "content_block_delta", "index": 0, "delta": delta})
            await response.write(f"event: content_block_delta\ndata: {event}\n\n".encode())
        await asyncio.sleep(0.2)
        await response.write(b'event: message_stop\ndata: {"type":"message_stop"}\n\n')
        return response


async def download(request):
    response = web.StreamResponse(headers={"Content-Length": str(DOWNLOAD_BYTES)})
    await response.prepare(request)
    for _ in range(DOWNLOAD_BYTES // len(chunk := bytes(250_000))):
        await response.write(chunk)
    return response


def output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
async def places(upstreams, start_server_process):
    """The server, the upstreams' ports, and a way to run a program in a machine and on the host."""
    ports = [await upstreams.serve(Events().serve, "api.anthropic.com"), await upstreams.serve(download, "big.test")]
    server = await start_server_process(
        **upstreams.settings, inference_url="https://api.anthropic.com", anthropic_api_key="key"
    )
    owner = await server.user()
    environment = {"PATH": os.environ["PATH"], "SSL_CERT_FILE": str(upstreams.ca_file)}

    async def inside(*argv):
        return output(await server.cli("exec", "--", *argv, user=owner))

    async def outside(*argv):
        return output(await run_cli(*argv, env=environment, command=[]))

    return server, ports, inside, outside


async def test_delay_for_each_event(places, report):
    server, (port, _), inside, outside = places

    async def percentiles(run, *where):
        delays = json.loads(await run(PYTHON if run is inside else sys.executable, "-c", LISTENER, *where))
        assert len(delays) == STREAMS * EVENTS
        cuts = statistics.quantiles(delays, n=100)
        return cuts[49], cuts[98]

    await percentiles(inside, "api.anthropic.com", 443, STREAMS, "h2")  # The boot and the harness's start fall in this.
    direct = await percentiles(outside, "127.0.0.1", port, STREAMS, "http/1.1")
    for protocol in ("http/1.1", "h2"):
        before = cpu_seconds(server.process.pid)
        proxied = await percentiles(inside, "api.anthropic.com", 443, STREAMS, protocol)
        cost = (cpu_seconds(server.process.pid) - before) / (STREAMS * EVENTS)
        for name, through, alone, target in zip(("p50", "p99"), proxied, direct, (2, 10), strict=True):
            note = f"{STREAMS} streams, {STREAMS / EVENT_SECONDS:.0f} events/s; direct {alone:.2f} ms"
            report(f"added to each event, {protocol}, {name}", through - alone, "ms", at_most=target, note=note)
        report(f"server CPU for each event, {protocol}", cost * 1e6, "µs", note="with the connections' set-up")


async def test_tunnelled_download(places, report):
    _, (_, port), inside, outside = places
    curl = ("curl", "-fsS", "-o", "/dev/null", "-w", "%{speed_download}", "https://big.test/")
    relay = await asyncio.create_subprocess_exec(sys.executable, "-c", PLAIN_RELAY, str(port), stdout=-1)
    async with contextlib.AsyncExitStack() as running:
        running.push_async_callback(relay.wait)
        running.callback(relay.kill)
        by_relay = ("--connect-to", f"::127.0.0.1:{int(await relay.stdout.readline())}")
        rounds = [(float(await inside(*curl)), float(await outside(*curl, *by_relay))) for _ in range(ROUNDS)]
    tunnel, plain = (statistics.median(speeds) / 1e6 for speeds in zip(*rounds, strict=True))
    note = f"{tunnel:.0f} and {plain:.0f} MB/s"
    report("tunnelled download / plain Python relay", tunnel / plain, "x", at_least=0.5, note=note)
