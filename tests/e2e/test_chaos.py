"""Messages, keystrokes and synced writes, while sockets are cut, machines forked, and gateway and machines killed."""

import asyncio
import contextlib
import json
import os
import random
import signal
from collections import defaultdict

import aiohttp
import pytest

from tests.support.clients.api import Api, ApiError
from tests.support.clients.chat import Chat, model_settings
from tests.support.common.leaks import processes_under
from tests.support.common.waiting import eventually
from tests.support.hosts.kvm_host import run_in_kvm_host
from tests.support.hosts.vms import EMULATED_HOST, ON_FIRECRACKER, VM, subject_on
from tests.support.stand_ins.model import say

FAULTS = ("cut", "gateway", "cut", "machine", "sleep", "fork", "cut-off fork")
PATIENCE_SECONDS = 300
VM_SIZE = {"vcpus": 1 if EMULATED_HOST else 2, "memory_mib": 512, "disk_gib": 2}


async def insist(attempt):
    """Repeat a request until it is acknowledged, as the app does."""

    async def acknowledged():
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            try:
                return [await attempt()]
            except ApiError as error:
                if error.status < 500 and error.status != 429:  # Messages can come faster than the agent starts.
                    raise
        return None

    return (await eventually(acknowledged, PATIENCE_SECONDS))[0]


class Typist:
    """Follows the protocol's rules: it sends again what is unacknowledged, and never to another incarnation."""

    def __init__(self, viewer):
        self.viewer = viewer
        self.acknowledged = defaultdict(list)
        """The lines that each incarnation acknowledged."""
        self.abandoned = set()

    def _confirmed(self):
        return next(
            (each["seq"] for each in self.viewer.messages[::-1] if each["type"] in ("input_ack", "attached")), 0
        )

    async def type_line(self, name):
        viewer, line = self.viewer, f"echo {name} >> keys\r"
        meant_for, start, sent_on = viewer.incarnation, viewer.seq, None

        async def settled():
            nonlocal sent_on
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):
                if viewer.closed.is_set():
                    await viewer.connect()
                if viewer.incarnation != meant_for:
                    self.abandoned.add(name)
                    return True
                if self._confirmed() >= start + len(line):
                    viewer.seq = start + len(line)
                    self.acknowledged[meant_for].append(name)
                    return True
                if sent_on != (sent_on := (viewer.socket, len(viewer.all("attached")), len(viewer.all("machine")))):
                    await viewer.type(line, seq=start, incarnation=meant_for)
            return False

        try:
            await eventually(settled, PATIENCE_SECONDS)
        except AssertionError:
            raise AssertionError(
                f"{name} at {start} of {meant_for} was never settled: {viewer.messages[-9:]}"
            ) from None


async def fork(owner, step):
    await owner.post("/api/v1/machine/fork", {"name": f"at{step}"})


async def check_forks(server, owner):
    """Each fork that is listed has every write from before it was asked for, and any other left nothing."""
    listed = await insist(lambda: owner.get("/api/v1/machines"))
    assert {each.name for each in (server.state_dir / "machines").iterdir()} == {each["id"] for each in listed}
    for name in (each["name"] for each in listed[1:]):
        step = int(name.removeprefix("at"))
        script = f"for n in $(seq 0 {step - 1}); do cat w$n; echo fork > w$n; done"
        read = await server.cli("exec", "--machine", name, "--", "sh", "-c", script, user=owner)
        assert read.stdout.split() == [f"w{n}" for n in range(step)], read.stderr
        await owner.delete(f"/api/v1/machines/{name}")


async def strike(fault, server, relay, owner, step):
    if fault == "cut":
        relay.cut()
    elif fault == "gateway":
        await server.kill()
        await server.start()
    elif fault == "fork":
        await fork(owner, step)
        await owner.post("/api/v1/machine/wake")  # A kill in the middle of a resume would rightly cost the programs.
        await server.kill()
        await server.start()
        assert f"at{step}" in [each["name"] for each in await owner.get("/api/v1/machines")]
        await check_forks(server, owner)
    elif fault == "cut-off fork":
        forking = asyncio.gather(fork(owner, step), return_exceptions=True)
        await eventually(lambda: len(list((server.state_dir / "machines").iterdir())) > 1)
        await server.kill()
        await forking
        await server.start()
        await check_forks(server, owner)
    elif fault == "sleep":
        await insist(lambda: owner.post("/api/v1/machine/sleep"))
    else:
        for pid in set(processes_under(server.state_dir / "machines")) - {server.process.pid}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.mark.timeout(3000)
@pytest.mark.parametrize(
    ("driver", "count", "faults"),
    [
        pytest.param("sandbox", 60, 7, marks=pytest.mark.e2e),
        pytest.param("sandbox", 1000, 30, marks=pytest.mark.slow),
        pytest.param("qemu", 100, 7, marks=pytest.mark.slow),
        pytest.param("firecracker", 10 if EMULATED_HOST else 100, 7, marks=[*ON_FIRECRACKER, pytest.mark.slow]),
    ],
)
async def test_nothing_acknowledged_is_lost_or_doubled(
    start_server_process, start_relay, attach, model, tmp_path, driver, count, faults
):
    model.fallback = say("Heard.")
    size = {} if driver == "sandbox" else VM_SIZE
    if size:
        async with subject_on(driver, tmp_path, **size) as scratch:
            await scratch.build_template()
    server = await start_server_process(**model_settings(model), driver=driver, **size)
    direct = await server.user()
    relay = await start_relay(server.url)
    owner = Api(server.session, relay.url, direct.token)
    chat = await Chat.start(owner)
    await direct.post("/api/v1/machine/wake")
    typist = Typist(await attach(owner))
    chance = random.Random(count)
    plan = dict(zip(chance.sample(range(count - 1), faults), FAULTS * faults, strict=False))

    for step in range(count):
        work = [
            insist(lambda step=step: chat.send(f"<m{step}>", id=f"m{step}")),
            insist(lambda step=step: owner.put(f"/api/v1/files/content?path=w{step}", data=f"w{step}\n".encode())),
            typist.type_line(f"k{step}"),
        ]
        running = asyncio.gather(*work)
        if step in plan:
            await asyncio.sleep(chance.random() / 50)  # Where in the step the fault falls is part of the seed.
            await strike(plan[step], server, relay, direct, step)
        await running

    async def in_machine(script):
        return (await server.cli("exec", "--", "sh", "-c", script, user=direct)).stdout.split()

    await typist.type_line("last")
    if "last" in typist.abandoned:
        await typist.type_line("last")
    await eventually(lambda: in_machine("grep -a last keys"))
    typed = await in_machine(r"tr -d '\0' < keys")  # What a killed VM had not synced may read as zeros.
    assert len(typed) == len(set(typed))
    assert set(typed) <= typist.abandoned.union(*typist.acknowledged.values())
    *killed, alive = typist.acknowledged.values()
    # A fork that is cut off may be writing a VM's snapshot, whose loss costs the programs.
    fatal = {"machine"} if driver == "sandbox" else {"machine", "cut-off fork"}
    losses = sorted(step for step, fault in plan.items() if fault in fatal)
    assert len(killed) <= len(losses), server.output
    assert all(int(lines[-1][1:]) >= losses[index] - 1 for index, lines in enumerate(killed)), server.output
    assert typed[-len(alive) :] == alive
    for lines in killed:
        # A shell that is killed takes along what it had not yet run: always the end, never a line in the middle.
        ran = [line for line in typed if line in lines]
        assert ran == lines[: len(ran)]

    assert await in_machine(f"for n in $(seq 0 {count - 1}); do cat w$n; done") == [f"w{n}" for n in range(count)]
    assert (await Chat(direct, chat.id).finish(PATIENCE_SECONDS))["outcome"] == "done"
    heard = json.dumps(model.requests[-1].body["messages"])
    assert [heard.count(f"<m{step}>") for step in range(count)] == [1] * count
    assert "Traceback" not in server.output
    assert " template " not in server.output, "every start should have been from the template that was built beforehand"


@pytest.mark.parametrize("driver", [pytest.param("firecracker", marks=[*VM, pytest.mark.kvm_host, pytest.mark.slow])])
async def test_the_same_inside_the_emulated_kvm_host(driver, tmp_path):
    await run_in_kvm_host(
        tmp_path, "-v", "-m", driver, "-p", "tests.support.stand_ins.relay", "tests/e2e/test_chaos.py"
    )
