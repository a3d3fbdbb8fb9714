"""The machine routes, on real sandboxes."""

import asyncio
import os
import signal

import pytest

from roost_server.machines.disks import checkpoints
from roost_server.machines.states import State
from roost_vm.drivers.process import Record
from roost_vm.drivers.sandbox.instance import record_path
from tests.support.clients.api import next_message
from tests.support.clients.chat import Chat, model_settings
from tests.support.clients.machines import sh
from tests.support.common.waiting import eventually
from tests.support.stand_ins.fake_driver import FakeDriver
from tests.support.stand_ins.model import say

pytestmark = pytest.mark.e2e
MACHINE, CHECKPOINTS = "/api/v1/machine", "/api/v1/machine/checkpoints"


@pytest.fixture
async def machine(server, ada):
    return await server.parts.machines.of(ada.id)


async def test_looking_does_not_wake_and_the_feed_follows_each_change(ada):
    async with ada.feed() as feed:
        [view] = await ada.get("/api/v1/machines")
        assert view == await ada.get(MACHINE)
        assert (view["state"], view["driver"], view["abilities"]["sudo"]) == ("off", "sandbox", False)
        await ada.patch(MACHINE, {"keep_awake": True, "name": "desk"})
        await next_message(feed, "machine.changed", lambda event: event["machine"]["state"] == "awake")
        view = await ada.post(f"{MACHINE}/sleep?machine=desk")
        assert (view["state"], view["keep_awake"]) == ("asleep", False)
        await next_message(feed, "machine.changed", lambda event: event["machine"]["state"] == "asleep")


async def test_a_checkpoint_keeps_programs_running_and_survives_rollback_and_reset(ada, machine):
    script = (
        "echo one > file; ln -s /etc/hostname link; mkdir -p locked/in; chmod 555 locked; sleep 100 >&- 2>&- & echo $!"
    )
    pid = await sh(machine, script)
    taken = await ada.post(CHECKPOINTS, {"name": "before the upgrade é"})
    await machine.next_link()
    await sh(machine, f"kill -0 {pid.strip()} && echo two > file && touch later")
    assert await ada.get(CHECKPOINTS) == [taken]

    await ada.post(f"{CHECKPOINTS}/{taken['name']}/rollback")
    assert await sh(machine, "cat file; readlink link; ls") == "one\n/etc/hostname\nfile\nlink\nlocked\n"
    await ada.post(f"{MACHINE}/reset")
    assert await sh(machine, "ls") == ""
    await ada.post(f"{CHECKPOINTS}/{taken['name']}/rollback")
    assert await sh(machine, "cat file") == "one\n"
    for each in await ada.get(CHECKPOINTS):
        await ada.delete(f"{CHECKPOINTS}/{each['name']}")
    assert (await ada.get(CHECKPOINTS), list(machine.record.folder.glob("checkpoints/*"))) == ([], [])


async def test_a_bad_checkpoint_request_is_refused_and_disturbs_nothing(ada, machine, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINTS", 2)
    assert "no disk yet" in (await ada.refused("POST", CHECKPOINTS, {"name": "a"})).message
    await sh(machine, "true")
    await ada.post(CHECKPOINTS, {"name": "a"})
    assert (await ada.refused("POST", CHECKPOINTS, {"name": "a"})).status == 409
    await ada.post(CHECKPOINTS, {"name": "b"})
    link = await machine.next_link()
    assert "2 checkpoints" in (await ada.refused("POST", CHECKPOINTS, {"name": "c"})).message
    for name in ("", "..", "../a", "a\nb", "x" * 65):
        assert (await ada.refused("POST", CHECKPOINTS, {"name": name})).status == 400
    assert (await ada.refused("POST", f"{CHECKPOINTS}/missing/rollback")).status == 404
    assert machine.link is link


async def test_an_admin_sets_resources_which_a_restart_applies(server, ada, machine):
    admin, path = await server.user("root", admin=True), "/api/v1/admin/machines/ada"
    await ada.post(f"{MACHINE}/wake")
    assert (await ada.refused("PATCH", path, {"vcpus": 1})).status == 403
    for bad, word in (({"vcpus": 0}, "vcpus"), ({"memory_mib": 1 << 20}, "budget"), ({"profile": "x"}, "default")):
        assert word in (await admin.refused("PATCH", path, bad)).message
    view = await admin.patch(path, {"memory_mib": 512, "idle_seconds": 900})
    assert (view["outdated"], view["idle_seconds"]) == (True, 900)
    assert not (await ada.post(f"{MACHINE}/restart"))["outdated"]
    host = await admin.get("/api/v1/admin/machines")
    assert (host["memory_used_mib"], [each["user_name"] for each in host["machines"]]) == (512, ["ada"])
    assert (await admin.patch(path, {"idle_seconds": None}))["idle_seconds"] == 300


async def test_suspending_a_user_stops_their_machine_and_removing_them_deletes_it(server, ada, machine):
    await sh(machine, "touch file")
    await server.parts.suspend_user(ada.id)
    assert machine.state is State.ASLEEP
    await server.parts.remove_user(ada.id)
    assert not machine.record.folder.exists()
    assert not server.parts.machines.loaded


async def test_a_move_that_fails_leaves_the_machine_and_its_files_where_they_were(server, machine):
    admin, other = await server.user("root", admin=True), FakeDriver()
    server.parts.machines.drivers.add("fake", lambda: other)
    await sh(machine, "echo kept > file")
    other.fill_disk("start")
    refusal = await admin.refused("POST", "/api/v1/admin/machines/ada/move", {"driver": "fake"})
    assert "too full for the move" in refusal.message
    assert (machine.driver.name, await sh(machine, "cat file")) == ("sandbox", "kept\n")


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_moving_to_a_vm_and_back_carries_the_home_folder(start_server):
    server = await start_server(memory_mib=512)
    admin = await server.user("root", admin=True)
    machine = await server.parts.machines.of(admin.id)
    await sh(
        machine, "mkdir 'a é'; head -c 3000000 /dev/urandom > 'a é/data'; ln -s nowhere link; chmod 751 'a é/data'"
    )
    describe = "sha256sum 'a é/data'; stat -c '%a %U %Y' 'a é/data'; readlink link"
    before = await sh(machine, describe)
    for driver in ("qemu", "sandbox"):
        old_disk = machine.driver.disk_path(machine.record.spec())
        assert (await admin.post("/api/v1/admin/machines/root/move", {"driver": driver}))["driver"] == driver
        assert not old_disk.exists()
        assert await sh(machine, describe) == before
        await admin.post(CHECKPOINTS, {"name": driver})
        await sh(machine, "rm -r 'a é'")
        await admin.post(f"{CHECKPOINTS}/{driver}/rollback")
    assert await sh(machine, describe) == before
    assert "qemu driver" in (await admin.refused("POST", f"{CHECKPOINTS}/qemu/rollback")).message


async def test_a_silent_viewer_lets_the_machine_sleep_and_stays_attached(start_server, attach):
    server = await start_server(idle_seconds=0.5)
    ada = await server.user()
    machine = await server.parts.machines.of(ada.id)
    with machine.hold("the set-up"):
        viewer = await attach(ada)
        await viewer.run("kept=yes")
    await viewer.gets("machine", state="asleep")
    with machine.hold("the check"):
        await viewer.send("wake")
        await viewer.gets("attached", count=2)
        await viewer.run("echo was-$kept")
        await viewer.shows("was-yes")


async def test_twenty_messages_at_once_one_during_sleeping_are_each_delivered_once(start_server, model, monkeypatch):
    server = await start_server(**model_settings(model))
    ada, machines = await server.user(), server.parts.machines
    machine, chat = await machines.of(ada.id), await Chat.start(ada)
    await machine.wake("test")
    boot_id, sent = machine.record.row.boot_id, asyncio.Event()
    monkeypatch.setattr(server.parts.terminals.saved, "save", lambda *_: sent.wait())
    sleeping = asyncio.create_task(machine.sleep())
    await eventually(lambda: machine.state is State.SLEEPING)
    await chat.send("<message 0>")
    sent.set()
    await asyncio.gather(sleeping, *(chat.send(f"<message {n}>") for n in range(1, 20)))
    await chat.finish()
    heard = str(model.requests[-1].body["messages"])
    assert [heard.count(f"<message {n}>") for n in range(20)] == [1] * 20
    assert machine.record.row.boot_id == boot_id


async def test_when_a_machine_is_killed_viewers_are_told_why_and_the_next_message_boots_it(start_server, model, attach):
    server = await start_server(**model_settings(model))
    ada = await server.user()
    viewer, machine = await attach(ada), await server.parts.machines.of(ada.id)
    os.kill(Record.load(record_path(machine.record.folder)).pid, signal.SIGKILL)
    assert "killed by signal 9" in (await viewer.gets("machine", state="failed"))["reason"]
    model.script(say("back"))
    assert await (await Chat.start(ada)).turn("hello") == "back"
