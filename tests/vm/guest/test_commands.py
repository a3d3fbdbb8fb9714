"""The guest as a plain process: commands, and the socket that leads to the host."""

import asyncio
import os
import random
import signal
import sys
from pathlib import Path

import pytest

from roost_vm.errors import ForbiddenError, NotFoundError
from roost_vm.guest.assembly import build_guest
from roost_vm.guest.children import Children
from roost_vm.guest.space import PlainSpace
from roost_vm.link import Link, LinkLostError, Request, Services
from roost_vm.link.local import SOCKET_VARIABLE, call_host, host_link
from roost_vm.link.messages.core import Channel, Daemon, Exec
from tests.support.common.links import pipe_pair
from tests.support.common.waiting import eventually


class Ask(Request, tag="ask"):
    question: str


async def answer(request):
    if request.question == "wait":
        await asyncio.Event().wait()
    if request.question == "no":
        raise ForbiddenError("No.")
    return request.question * 100_000


@pytest.fixture
async def guest(tmp_path, monkeypatch):
    guest = await build_guest(PlainSpace(Children(), str(tmp_path), dict(os.environ)), tmp_path / "r", capture=False)
    monkeypatch.setenv(SOCKET_VARIABLE, guest.space.environment[SOCKET_VARIABLE])
    yield guest
    await guest.close()


async def connect(guest):
    host_pipe, guest_pipe = await pipe_pair()
    guest.tasks.spawn(guest.serve(guest_pipe))
    services = Services()
    services.call(Ask, answer)
    link = await Link.dial(host_pipe, services)
    guest.tasks.spawn(link.closed())  # A link that nobody holds is collected.
    return link


async def outcome(stream):
    seen = dict.fromkeys(Channel, b"")
    while record := await stream.receive_record():
        seen[record[0]] += record[1:]
    return seen[Channel.STDOUT], seen[Channel.STDERR], seen[Channel.EXIT][0]


async def test_input_output_and_status_pass_through(guest):
    data = random.Random(0).randbytes(2_000_000)
    stream = (await connect(guest)).open(Exec(["sh", "-c", 'cat; echo "$A" >&2; exit 7'], env={"A": "é"}))
    reading = asyncio.create_task(outcome(stream))
    await stream.send_record(Channel.STDIN.record(data))
    await stream.send_record(Channel.STDIN.record())
    assert await reading == (data, "é\n".encode(), 7)


async def test_a_missing_command_is_named(guest):
    with pytest.raises(NotFoundError, match="no-such-program"):
        await outcome((await connect(guest)).open(Exec(["no-such-program"])))


async def test_a_signal_reaches_the_command(guest):
    stream = (await connect(guest)).open(Exec(["sleep", "100"]))
    await stream.send_record(Channel.SIGNAL.record(bytes([signal.SIGINT])))
    assert (await outcome(stream))[2] == 130


async def test_a_command_ends_with_its_stream(guest):
    stream = (await connect(guest)).open(Exec(["sh", "-c", "echo $$; exec sleep 100"]))
    process = Path("/proc", (await stream.receive_record())[1:].decode().strip())
    assert process.exists()
    stream.close()
    await eventually(lambda: not process.exists())


async def test_a_daemon_runs_once_and_is_restarted(guest, tmp_path):
    (tmp_path / "beat.py").write_text(
        "import os, time\nprint(os.getpid(), file=open('pids', 'a'), flush=True)\ntime.sleep(99)"
    )
    guest.space.python = [sys.executable]
    link, pids = await connect(guest), tmp_path / "pids"
    pids.touch()
    for _ in range(3):
        await link.call(Daemon("beat"))
    (first,) = await eventually(lambda: pids.read_text().split())
    os.kill(int(first), signal.SIGKILL)
    await eventually(lambda: len(pids.read_text().split()) == 2)


async def test_a_program_reaches_the_host_and_hears_its_errors(guest):
    await connect(guest)
    assert await call_host(Ask("long answer"), str) == "long answer" * 100_000
    with pytest.raises(ForbiddenError):
        await call_host(Ask("no"), str)


async def test_a_programs_streams_die_with_the_link_and_new_ones_wait_for_the_next(guest):
    link = await connect(guest)
    async with host_link() as local:
        waiting = local.open(Ask("wait"))
        await local.call(Ask("a"), str)
        link.close()
        with pytest.raises(LinkLostError):
            await waiting.read()
        later = asyncio.create_task(local.call(Ask("b"), str))
        await connect(guest)
        assert await later == "b" * 100_000
