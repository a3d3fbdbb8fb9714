"""A real sandbox is held to its disk and its memory, and a full host stops neither the server nor a clean-up."""

import contextlib
import os

import pytest

from roost_server.accounts.audit import AuditLog
from roost_server.machines.commands.running import run
from roost_server.machines.drivers import catalog
from roost_server.machines.states import State
from roost_vm.drivers.sandbox.cgroups import Cgroups
from roost_vm.drivers.sandbox.driver import SandboxDriver
from roost_vm.link.messages.core import Exec
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import open_terminal, sh, type_text, wait_for_screen
from tests.support.common.waiting import eventually
from tests.support.hosts.vms import VM, make_driver
from tests.support.stand_ins.model import call, say

pytestmark = pytest.mark.e2e
PYTHON = "/opt/roost/bin/python"
HOG = f"{PYTHON} -c 'import time; held = b\"x\" * (%d << 20); time.sleep(1000)'"


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


async def noticed(machine, words):
    await eventually(lambda: words in (machine.notice or ""), seconds=30)


@pytest.mark.parametrize("driver", ["sandbox", pytest.param("container", marks=[*VM, pytest.mark.slow])])
async def test_over_its_disk_a_machine_is_paused_until_its_user_has_cleaned_up(start_machines, driver, tmp_path):
    machine = await (await start_machines(await make_driver(driver, tmp_path), disk_gib=1)).machine()
    await open_terminal(machine)
    await open_terminal(machine, "spare")
    writer = "for i in $(seq 30); do [ -e enough ] && break; fallocate -l 200M part$i; sleep 0.3; done; echo do$'n'e"
    await type_text(machine, f"{writer}\r")
    await noticed(machine, "paused")
    assert "1 GiB" in machine.notice
    assert "T" in await sh(machine, "ps -C bash -o state=")
    await machine.sleep()
    await machine.wake("test")
    await noticed(machine, "paused")
    await type_text(machine, "touch enough; rm part*\r", "spare")
    await wait_for_screen(machine, "done")
    await eventually(lambda: machine.notice is None)
    assert await sh(machine, "fallocate -l 2G huge || echo refused") == "refused\n"


async def test_a_sandbox_that_goes_on_growing_is_turned_off_and_starts_again_for_a_clean_up(start_machines):
    machine = await (await start_machines(SandboxDriver(), disk_gib=1)).machine()
    await machine.wake("test")

    def grows_until_it_is_off():
        """From the host, so as to stand for a writer that no pause reaches."""
        with (machine.record.folder / "files/home/part").open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, max(file.tell() + (16 << 20), 1 << 30))
        return machine.state is State.OFF

    await eventually(grows_until_it_is_off, seconds=30)
    await noticed(machine, "turned off")
    await machine.wake("test")
    await noticed(machine, "Delete files")
    await sh(machine, "rm part*")
    await eventually(lambda: machine.notice is None)


async def test_without_a_cgroup_memory_and_scratch_files_together_pause_a_sandbox(start_server, model, monkeypatch):
    monkeypatch.setattr(catalog, "make_sandbox", lambda: SandboxDriver(cgroups=Cgroups()))
    server = await start_server(memory_mib=512, **model_settings(model))
    ada = await server.user()
    machine, chat = await server.parts.machines.of(ada.id), await Chat.start(ada)
    command = f"fallocate -l 200M /tmp/a; fallocate -l 100M /dev/shm/b; {HOG % 220}"
    model.script(call("bash", command=command, timeout_seconds=30), say("stuck"))
    await chat.turn("go")
    assert "Paused" in str(await chat.results())
    await noticed(machine, "512 MiB")
    await sh(machine, "rm /tmp/a /dev/shm/b")
    await eventually(lambda: machine.notice is None)
    assert "T" not in await sh(machine, "ps -e -o state=")


@pytest.mark.parametrize(
    "driver", ["sandbox", *(pytest.param(name, marks=[*VM, pytest.mark.slow]) for name in ("container", "qemu"))]
)
async def test_a_program_killed_for_memory_is_reported_to_the_agent_and_the_user(start_server, model, driver):
    if driver != "qemu" and "memory" not in await SandboxDriver().limits():
        pytest.skip("this host gives roost no memory cgroup")
    server = await start_server(driver=driver, memory_mib=512, **model_settings(model))
    ada = await server.user()
    machine, chat = await server.parts.machines.of(ada.id), await Chat.start(ada)
    hog = "head -c 600M /dev/zero | tail | wc -c"
    model.script(call("bash", command=hog, timeout_seconds=600), call("bash", command="kill -9 $$"), say("done"))
    await chat.send("go")
    await chat.finish(seconds=1200)
    assert ["out of memory" in str(result) for result in await chat.results()] == [True, False]
    await noticed(machine, "out of memory")
    assert "512 MiB" in machine.notice
    killed = await run(await machine.wake("test"), Exec(["sh", "-c", "head -c 600M /dev/zero | tail"]))
    assert (killed.status, b"out of memory" in killed.stderr) == (137, True)


async def test_on_a_full_host_the_database_commits_and_a_machine_starts_to_delete_files(small_disk, start_server):
    server = await start_server(state_dir=small_disk / "state")
    ada = await server.user()
    machine = await server.parts.machines.of(ada.id)
    await sh(machine, "head -c 20M /dev/zero > big")
    await machine.sleep(cold=True)
    await server.parts.db.scrub()
    fill(small_disk)
    for number in range(300):
        await AuditLog(server.parts.db).record("test", "written", f"{number} {'x' * 1000}")
    await machine.wake("test")
    await noticed(machine, "server's disk")
    fill(small_disk)
    await machine.sleep()
    assert machine.state is State.ASLEEP
    fill(small_disk)
    await sh(machine, "rm big")


async def test_a_disk_cannot_be_set_smaller_than_it_is(server, ada):
    admin, path = await server.user("root", admin=True), "/api/v1/admin/machines/ada"
    await admin.patch(path, {"disk_gib": 40})
    await ada.post("/api/v1/machine/wake")
    for smaller in (39, None):
        assert "has 40 GiB" in (await admin.refused("PATCH", path, {"disk_gib": smaller})).message
    await ada.post("/api/v1/machine/reset")
    assert (await admin.patch(path, {"disk_gib": 2}))["resources"]["disk_gib"] == 2
