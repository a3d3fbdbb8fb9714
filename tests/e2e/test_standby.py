"""Two gateways hand a fleet back and forth, on a real PostgreSQL, Nomad, MinIO and Caddy."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess

import pytest

from roost_server.standby.lapse import LAPSE_SECONDS
from roost_vm.programs import is_running, read_stat
from roost_vm.tasks import within
from tests.e2e.test_chaos import insist
from tests.server.deploy.test_proxies import program
from tests.support.clients.chat import Chat
from tests.support.common.server import run_cli
from tests.support.common.waiting import eventually
from tests.support.real.nomad import PATIENCE_SECONDS
from tests.support.stand_ins.model import say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

ANSWER_SECONDS = 10


def lives(pid):
    return bool((stat := read_stat(pid)) and is_running(stat))


async def sh(gateways, script):
    environment = gateways.first.environment(gateways.owner) | {"ROOST_URL": gateways.owner.url}
    done = await run_cli("exec", "--", "bash", "-c", script, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextlib.asynccontextmanager
async def takeover(gateways, old, new):
    """The block strikes `old`. It must be gone by the time that the lock is taken, and `new` must then answer."""
    child, term, starts = old.child, gateways.lock.read().term, new.output.count("roost is listening")
    assert lives(child)
    assert new.child is None
    yield
    await eventually(lambda: gateways.lock.read().term > term, PATIENCE_SECONDS)
    assert not lives(child)
    await new.until_said("roost is listening", starts)


class Sender:
    """Sends as the app does, again and again under one id, until each message is acknowledged."""

    def __init__(self, chat):
        self.chat, self.acknowledged, self.done = chat, 0, False

    async def run(self):
        for number in itertools.takewhile(lambda _: not self.done, itertools.count()):
            await insist(lambda number=number: self._send(number))
            self.acknowledged += 1
            await asyncio.sleep(0.5)  # The pace of the sender, so that a fault always falls among messages.

    async def _send(self, number):
        try:
            await within(self.chat.send(f"<m{number}>", id=f"m{number}"), ANSWER_SECONDS)
        except TimeoutError:
            raise ConnectionError from None

    async def until_more(self):
        earlier = self.acknowledged
        await eventually(lambda: self.acknowledged > earlier + 1, PATIENCE_SECONDS)


async def test_no_fault_loses_a_message_or_a_program_or_leaves_two_in_charge(gateways, model):
    first, second, owner = gateways.first, gateways.second, gateways.owner
    model.fallback = say("Heard.")
    pid = await sh(gateways, "echo fact > /memory/f.md; memory save >&2; setsid sleep 9999 <&- &>/dev/null & echo $!")
    sender = Sender(chat := await Chat.start(owner))

    async def carries_on():
        await sender.until_more()
        assert await sh(gateways, f"kill -0 {pid} && echo alive") == "alive"

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(sender.run())
        await carries_on()

        async with takeover(gateways, first, second):
            await first.lose_power()
        await carries_on()
        first.mend()
        await first.stand_by()

        async with takeover(gateways, second, first):
            second.cut_from_database()
        await carries_on()
        earlier = second.output.count("is in charge")
        second.mend()
        await second.until_said("is in charge", earlier)

        async with takeover(gateways, first, second):
            first.signal_both(signal.SIGSTOP)
        earlier = first.output.count("is in charge")
        first.signal_both(signal.SIGCONT)
        await first.until_said("is in charge", earlier)
        await carries_on()

        async with takeover(gateways, second, first):
            await second.kill()
        await carries_on()
        await second.stand_by()

        async with takeover(gateways, first, second):
            await first.stop()
        assert first.process.returncode == 0
        await carries_on()
        sender.done = True

    assert (await chat.finish(PATIENCE_SECONDS))["outcome"] == "done"
    heard = json.dumps(model.requests[-1].body["messages"])
    assert [heard.count(f"<m{number}>") for number in range(sender.acknowledged)] == [1] * sender.acknowledged
    assert (await owner.get("/api/v1/machine"))["notice"] is None
    await sh(gateways, "echo more >> /memory/f.md; memory save")
    await owner.post("/api/v1/machine/sleep", {})
    assert not (await owner.get("/api/v1/machine/copy"))["unsaved"]
    assert await sh(gateways, "cat /memory/f.md") == "fact\nmore"
    assert "Traceback" not in first.output + second.output
    assert "#pair=" not in second.output


async def test_a_gateway_rides_out_a_reset_and_comes_back_by_itself_from_worse(gateways, monkeypatch):
    first, second, lock = gateways.first, gateways.second, gateways.lock
    assert "This gateway can stand by" in (await second.cli("doctor", "--standby")).stdout
    assert (await second.cli("token", "owner")).returncode == 0
    for command in (["up"], ["off", "--yes"]):
        assert "is in charge of this database" in (await second.cli(*command)).stderr

    child, before = first.child, lock.read()
    first.database.cut()
    await eventually(lambda: lock.read().beat > before.beat + 2 * LAPSE_SECONDS)
    await gateways.owner.get("/api/v1/me")
    assert (first.child, second.child, lock.read().term) == (child, None, before.term)

    await second.stop()
    assert second.process.returncode == 0
    for fault in (first.cut_from_database, lambda: os.kill(first.child, signal.SIGSTOP)):
        child, starts = first.child, first.output.count("roost is listening")
        fault()
        await eventually(lambda child=child: not lives(child))
        first.mend()
        await first.until_said("roost is listening", starts)
        assert (await insist(lambda: gateways.owner.get("/api/v1/me")))["name"] == "owner"

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{first.state_dir}")
        systemd.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{first.state_dir}")
        await first.stop()
        for start in (first.start, second.stand_by):
            await start()
            assert await asyncio.get_running_loop().sock_recv(systemd, 100) == b"READY=1"

    lock.query("UPDATE alembic_version SET version_num = '9999'")
    assert await second.process.wait() == 1
    assert "Upgrade roost here" in second.output


def test_caddy_takes_the_whole_shipped_file(pytestconfig):
    command = [program("caddy"), "adapt", "--config", pytestconfig.rootpath / "deploy/caddy/standby.Caddyfile"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.count("gateway-b.internal") == 3
